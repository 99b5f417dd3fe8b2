"""The encoding of a text file: that of its byte-order mark, or else that of --encoding."""

import codecs

from polyprep.core.errors import InputError
from polyprep.inputs.description import TextFormat

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def marked_encoding(head: bytes) -> str | None:
    """That of the byte-order mark with which a file's first bytes start, if any."""
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise InputError(f"--encoding {name} is not a text encoding that Python knows.") from None


def encoding_error(name: str, encoding: str, text_format: TextFormat) -> InputError:
    return InputError(
        f"{name} is not {encoding} text. Name its encoding with --encoding, such as cp1252 or "
        f"utf-16{text_format.for_this_file('encoding', 'cp1252')}, or save it as UTF-8."
    )
