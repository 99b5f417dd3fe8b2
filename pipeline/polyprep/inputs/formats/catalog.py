"""Tells a file's format from its first bytes, or else from its suffix.

To add a format, list it here, and give it a branch in `formats/opening.py` if it holds arrays, or
in `tables/opening.py` if it holds a table.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats.compression import codec_of, plain_head, split_name
from polyprep.inputs.formats.encodings import marked_encoding

_SAVE = "Save it as CSV, Parquet, npy or npz."
_UNPACK = "Unpack it, and name the file that was in it."
_EXPORT = "Save its edges and its nodes as two tables, such as with networkx's to_pandas_edgelist."
_RAW = (
    "If it holds raw floats, as np.memmap and tofile write them, give the features' width with "
    "--feature-width (and --feature-dtype), or pass an np.memmap from Python."
)


@dataclass(frozen=True)
class NamedTable(Location):
    """A file, with the name of its sheet, table or array of edges, as in `shop.db:orders`."""

    table: str


class Format(NamedTuple):
    """A kind of file. One that has advice is known only so that it can be refused by its name."""

    name: str
    magic: bytes | None  # a pattern for the first bytes
    suffixes: tuple[str, ...] = ()
    advice: str | None = None


NPY = Format("an npy file", rb"\x93NUMPY")
NPZ = Format("an npz file", rb"PK\x03\x04.{26}[^\0]{1,200}?\.npy", ("npz",))
TORCH = Format(
    "a torch file",
    rb"PK\x03\x04.{26}[^\0]{1,200}?/data\.pkl|\x80.{1,10}\x8a\nl\xfc\x9cF",
    ("pt", "pth"),
)
MATLAB = Format("a MATLAB file", rb"MATLAB 5\.0", ("mat",))
MATRIX_MARKET = Format("a Matrix Market file", rb"(?i)\s*%%?MatrixMarket")
PARQUET = Format("a Parquet file", rb"PAR1\x15", ("parquet", "pq"))
JSON_LINES = Format(
    "a JSON file", rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', ("json", "jsonl", "ndjson")
)
ARROW = Format(
    "an Arrow or Feather file",
    rb"ARROW1\0|FEA1\0|\xff{4}..\0\0[\x04\x10\x14]\0\0\0",
    ("feather", "arrow", "arrows", "ipc"),
)
ORC = Format("an ORC file", None, ("orc",))
SQLITE = Format("an SQLite database", rb"SQLite format 3\0")
WORKBOOK = Format(
    "a workbook",
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types]|docProps/|xl/|_rels/|mimetype)",
    ("xlsx", "xlsm", "xlsb", "ods"),
)
TEXT = Format("a text file", None)
BINARY = Format("a binary file of no known format", None, (), _RAW)
HEADERLESS = Format("not an npy file, since it has no header", None, ("npy",), _RAW)
_FORMATS = (
    *(NPY, NPZ, TORCH, MATLAB, MATRIX_MARKET, PARQUET, JSON_LINES),
    *(ARROW, ORC, SQLITE, WORKBOOK, HEADERLESS),
    Format(
        "a Git LFS pointer, and not the file that it stands for",
        rb"version https://git-lfs",
        advice="Fetch that file with `git lfs pull`.",
    ),
    Format("a web page", rb"(?i)\s*<(!doctype html|html)", advice="Download the raw file."),
    Format("a MATLAB 7.3 file", rb"MATLAB 7\.3", advice="Save it again with the option -v7."),
    Format("a tar archive", rb".{257}ustar", ("tar", "tgz"), _UNPACK),
    Format("a 7z or rar archive", rb"7z\xbc\xaf|Rar!\x1a", ("7z", "rar"), _UNPACK),
    Format(
        "a pickle, which could run code",
        rb"\x80[\x02-\x05][\x95}\](c]",
        ("pkl", "pickle", "gpickle"),
        _SAVE,
    ),
    Format("an HDF5 file", rb"\x89HDF", ("h5", "hdf5", "h5ad"), _SAVE),
    Format("an Avro file", rb"Obj\x01", ("avro",), _SAVE),
    Format("a safetensors file", rb'.{4}\0{4}\{"', ("safetensors",), _SAVE),
    Format("an R data file", rb"RDX\d\n|X\n\0\0", ("rds", "rda", "rdata"), _SAVE),
    Format("a DGL graph file", rb"\x3f\xa1\xb4\x96\xf0\x4f\x2e\xdd", ("dgl",), _SAVE),
    Format("a .graphml file", rb"\s*(<\?xml.{0,200})?<graphml", ("graphml",), _EXPORT),
    Format("a .gexf file", rb"\s*(<\?xml.{0,200})?<gexf", ("gexf",), _EXPORT),
    Format("an XML file", rb"\s*<\?xml", ("xml",), _SAVE),
    Format("a .gml file", rb"(Creator[^\n]*\n\s*)?graph\s*\[", ("gml",), _EXPORT),
    Format("a Graphviz file", rb"(strict )?(di)?graph [^\n]*\{", ("dot", "gv"), _EXPORT),
    Format("a Pajek file", rb"(?i)\*(vertices|network) ", (), _EXPORT),
    Format("a Weka ARFF file", rb"(?i)(%[^\n]*\n|\s)*@relation ", ("arff",), _SAVE),
    Format(
        "a LIBSVM file of index:value pairs",
        rb"[-+\d.,]+( qid:\d+)?( [1-9]\d*:(?!\d\d\s)[-+\d.eE]+){2}",
        ("svm", "libsvm", "svmlight"),
        "Read it with scikit-learn's load_svmlight_file, and save it with scipy.sparse.save_npz.",
    ),
    Format("a TOML file", None, ("toml",), "If it describes a graph, give it with --graph."),
    Format("an adjacency list", None, ("adjlist",), "Save it with one edge on each line."),
)
_ZIP = Format("a zip archive that is damaged, or holds several files", None, (), _UNPACK)
_READ_IN_PLACE = (NPY, NPZ, TORCH, MATLAB, BINARY)


def find_format(file: Location, name: str, is_raw: bool = False) -> Format:
    """A format that polyprep reads; any other is refused. With `is_raw`, BINARY is one too."""
    head, suffix = plain_head(file, name), split_name(file.name)[1]
    start = head
    if (encoding := marked_encoding(head)) in ("utf-16", "utf-32"):
        start = head.decode(encoding, "ignore").encode()
    by_magic = (f for f in _FORMATS if f.magic and re.match(f.magic, start, re.DOTALL))
    by_suffix = (f for f in _FORMATS if suffix in f.suffixes)
    found = next(by_magic, None) or next(by_suffix, None) or _unmarked(head)
    if found is HEADERLESS and not _is_binary(head):
        raise InputError(
            f"{name} is not an npy file: it is empty, or text. Correct it or its name."
        )
    if is_raw and found in (BINARY, HEADERLESS):
        found = BINARY
    elif found.advice:
        raise InputError(f"{name} is {found.name}. {found.advice}")
    if found in _READ_IN_PLACE and codec_of(file):
        raise InputError(f"{name} is {found.name}, compressed. Unpack it.")
    return found


def _unmarked(head: bytes) -> Format:
    return _ZIP if head.startswith(b"PK\x03\x04") else BINARY if _is_binary(head) else TEXT


def _is_binary(head: bytes) -> bool:
    """Text has next to no control characters, unless it is UTF-16."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or re.match(rb"\0?([\t-~]\0){4}", head):
        return False
    return 50 * len(re.findall(rb"[\0\x02-\x08\x0e-\x19]", head)) > len(head)
