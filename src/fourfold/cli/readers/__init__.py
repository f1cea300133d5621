"""Files as people save them, read into one typed table.

Each format's reader finds the `Wanted` columns and hands over their `Cells`. `join` and `sql` add columns and leave out
rows. What the cells mean is then decided in one place for all formats: `classes` for labels and decisions, `many`
for those of --classes, `vectors` and `numbers` for scores and weights, `dates` for calendar bands, `table` for group
keys.
"""

from fourfold.cli.readers.classes import class_name
from fourfold.cli.readers.columnar import stored_schema
from fourfold.cli.readers.columns import Columns
from fourfold.cli.readers.files import Reader
from fourfold.cli.readers.folders import parquet_files, refuse_table_formats
from fourfold.cli.readers.join import Join
from fourfold.cli.readers.many import one_spelling
from fourfold.cli.readers.source import reading
from fourfold.cli.readers.sql import Sql, condition, definition
from fourfold.cli.readers.table import scan_table

__all__ = [
    "Columns",
    "Join",
    "Reader",
    "Sql",
    "class_name",
    "condition",
    "definition",
    "one_spelling",
    "parquet_files",
    "reading",
    "refuse_table_formats",
    "scan_table",
    "stored_schema",
]
