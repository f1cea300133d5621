"""Metrics where some rows have no label: `places`, then `curves`, `completion`, `soft` and `spliced`."""
