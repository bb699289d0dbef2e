"""Reading files as people save them: JSON Lines, CSV and workbooks."""

from taxoroute.files.input_file import InputFile, TableChoices
from taxoroute.files.records import FileBatch, Kind, read_records

__all__ = ["FileBatch", "InputFile", "Kind", "TableChoices", "read_records"]
