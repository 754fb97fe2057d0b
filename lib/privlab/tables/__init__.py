"""Private: the one reader of users' tables, as people really save them."""

from privlab.tables.names import find_name, listed
from privlab.tables.reading import Table, own_file, read_table

__all__ = ["Table", "find_name", "listed", "own_file", "read_table"]
