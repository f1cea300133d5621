"""Metrics where some rows have no label. Start at `measure`; `completion` fills the labels in."""
