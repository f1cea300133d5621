"""Evaluate binary classifiers on a table of predictions."""

from fourfold.errors import InputError

__all__ = ["InputError"]
