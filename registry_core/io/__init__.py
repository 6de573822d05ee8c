"""What plugins need to reach their text: sources, downloads, archives, lines and records."""

from registry_core.io.aligned import cut_in_step, in_step
from registry_core.io.archives import archive_stem
from registry_core.io.atomic import write_together
from registry_core.io.compression import compressed, is_compressed, plain_name
from registry_core.io.files import find_sources, locate
from registry_core.io.formats.columns import Column, MissingColumnError
from registry_core.io.formats.translations import Segment, read_segments
from registry_core.io.lines import FileRange, read_word_list
from registry_core.io.parts import Part
from registry_core.io.paths import expand_path
from registry_core.io.records import Reader, read_records
from registry_core.io.sources import Source, StorageOptions, open_file
from registry_core.kernels.row_hashes import HashSet, hash_bytes, hash_rows, sort_hashes
from registry_core.kernels.spans import collapse_spaces, words_per_row
from registry_core.urls import redact

__all__ = [
    "Column",
    "FileRange",
    "HashSet",
    "MissingColumnError",
    "Part",
    "Reader",
    "Segment",
    "Source",
    "StorageOptions",
    "archive_stem",
    "collapse_spaces",
    "compressed",
    "cut_in_step",
    "expand_path",
    "find_sources",
    "hash_bytes",
    "hash_rows",
    "in_step",
    "is_compressed",
    "locate",
    "open_file",
    "plain_name",
    "read_records",
    "read_segments",
    "read_word_list",
    "redact",
    "sort_hashes",
    "words_per_row",
    "write_together",
]
