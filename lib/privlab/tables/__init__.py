"""Private: the one reader of users' tables, as people really save them."""

from privlab.tables.names import find_name, listed
from privlab.tables.reading import Reading, own_file, read_table
from privlab.tables.table import Table

__all__ = ["Reading", "Table", "find_name", "listed", "own_file", "read_table"]
