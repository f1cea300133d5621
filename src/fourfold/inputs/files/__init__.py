"""Files as people save them, read into one typed table.

Each format's reader finds the wanted columns and hands over their `Cells`. What the cells mean is then decided in one
place for all formats: `numbers` for scores and weights, `classes` for labels and decisions, `table` for group keys.
"""

from fourfold.inputs.files.classes import class_name
from fourfold.inputs.files.columns import Columns
from fourfold.inputs.files.source import parquet_files, reading
from fourfold.inputs.files.table import scan_table

__all__ = ["Columns", "class_name", "parquet_files", "reading", "scan_table"]
