"""Files as people save them, read into one typed table.

Each format's reader finds the wanted columns and hands over their `Cells`. What the cells mean is then decided in one
place for all formats: `numbers` for scores and weights, `classes` for labels and decisions, `table` for group keys.
"""

from fourfold.cli.readers.classes import class_name
from fourfold.cli.readers.columns import Columns
from fourfold.cli.readers.source import parquet_files, reading
from fourfold.cli.readers.table import scan_table

__all__ = ["Columns", "class_name", "parquet_files", "reading", "scan_table"]
