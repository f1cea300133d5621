"""The HTML report. It takes frames and plain values; only `Report` is cheap to import."""

from fourfold.report.document import Report

__all__ = ["Report"]
