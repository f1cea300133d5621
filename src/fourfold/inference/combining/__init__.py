"""Estimates made from other estimates: differences, contrasts, and means over classes or folds."""
