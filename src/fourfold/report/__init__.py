"""The HTML report. Only `Report` is cheap to import."""

from fourfold.report.document import Report

__all__ = ["Report"]
