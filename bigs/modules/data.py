"""The file formats that the parser key can name."""

from bigs.data.readers.options import AnnotatedCSVFileParser, LibsvmFileParser, ParquetFileParser

__all__ = ["AnnotatedCSVFileParser", "LibsvmFileParser", "ParquetFileParser"]
