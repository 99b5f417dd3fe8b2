"""Fetching a file over HTTP, in a way that survives a cut connection or a killed process.

Bytes on disk are only ever added to. No answer from a server or a proxy can shorten a file.
A note beside an unfinished file says which version it began as, so that no two are joined.
"""

import hashlib
import http.client
import re
import ssl
import time
import urllib.error
import urllib.request
from http import HTTPStatus
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress
from polyprep.core.files import PARTIAL
from polyprep.core.outputs import require_disk
from polyprep.core.sizes import format_size

_TIMEOUT_SECONDS = 30
_PIECE_BYTES = 2**20
_RETRY_SECONDS = 1, 2, 4, 8, 15, 30, 60, 120, 300, 300
_FIRST_REQUEST_RETRIES = 5  # fewer, so that a machine that is offline hears so in half a minute
_WORTH_RETRYING = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS
_NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ssl.SSLError,
    ConnectionError,
    TimeoutError,
)
_WEB_PAGE = re.compile(rb"\s*<(!doctype|html|head|\?xml)", re.IGNORECASE)
_FIRST_BYTES = {".zip": b"PK", ".npz": b"PK", ".gz": b"\x1f\x8b"}


class DownloadError(InputError):
    """A file could not be fetched."""


def download(
    url: str, path: Path, sha256: str | None, progress: Progress, *, patient: bool = True
) -> None:
    """Fetch `url`. `path` appears only once the file is whole, and has that sum if one is known."""
    partial = path.with_name(path.name + PARTIAL)
    if sha256 is not None and partial.exists():
        # The leftover may itself be the fault, so it gives way to a fresh copy with the right sum.
        try:
            return _finish(url, partial, path, sha256, progress, patient=False)
        except DownloadError:
            fresh = path.with_name(f"{path.name}.fresh{PARTIAL}")
            _finish(url, fresh, path, sha256, progress, patient)
            return discard(partial)
    return _finish(url, partial, path, sha256, progress, patient)


def _finish(
    url: str, partial: Path, path: Path, sha256: str | None, progress: Progress, patient: bool
) -> None:
    complete(url, partial, progress, patient=patient)
    if sha256 is not None and checksum(partial) != sha256:
        partial.unlink()
        raise DownloadError(f"{url} did not arrive with its published SHA-256 sum, {sha256}.")
    partial.replace(path)


def complete(
    url: str, path: Path, progress: Progress, *, unpacked: bool = False, patient: bool = True
) -> None:
    """Append to `path` whatever it lacks of `url`. With `unpacked`, ask for room for a copy too."""
    waits = list(_RETRY_SECONDS[: _FIRST_REQUEST_RETRIES if patient else 0])
    while True:
        before = size_on_disk(path)
        try:
            # An answer that gave no length may have been cut, so ask again until none adds more.
            if _append(url, path, progress, unpacked) or size_on_disk(path) == before:
                _version_note(path).unlink(missing_ok=True)
                return
        except _NETWORK_ERRORS as error:
            kept = size_on_disk(path)
            if kept > before:
                waits = [0, *_RETRY_SECONDS]
            if not waits or (not kept and _is_refusal(error)):
                note = f" {format_size(kept)} are kept in {path} for the next try." if kept else ""
                raise DownloadError(f"Cannot download {url}: {error}.{note}") from error
            if wait := waits.pop(0):
                progress(Notice(f"Cannot download {url}: {error}. Trying again in {wait} s."))
            time.sleep(wait)


def discard(path: Path) -> None:
    """Delete an unfinished download."""
    for file in path, _version_note(path):
        file.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_download_disk(folder: Path, needed: int, job: str) -> None:
    require_disk(folder, needed, job, "Make room, or choose another --data-dir.")


def size_on_disk(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def begins_rightly(name: str, start: bytes) -> bool:
    """Whether a published file called `name` can begin with the bytes `start`."""
    expected = _FIRST_BYTES.get(Path(name).suffix, b"")
    return start.startswith(expected[: len(start)]) and not _WEB_PAGE.match(start)


def _is_refusal(error: Exception) -> bool:
    """Whether the server said no, as with 404, in a way that asking again will not change."""
    if not isinstance(error, urllib.error.HTTPError):
        return False
    return error.code < HTTPStatus.INTERNAL_SERVER_ERROR and error.code not in _WORTH_RETRYING


def _version_note(path: Path) -> Path:
    return path.with_name(f"{path.name}.version")


def _version(response: Any) -> str:
    """What the server knows this version of the file by, if anything. Weak tags do not count."""
    tag = response.headers.get("ETag", "W/")
    return str(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)


def _request_rest(url: str, path: Path) -> Any:
    """The rest of the file, or None if there is none.

    If the file may have changed, the answer is all of it, to be compared with what is on disk.
    """
    done, note = size_on_disk(path), _version_note(path)
    began_as = note.read_text(encoding="utf-8") if done and note.exists() else ""
    headers = {"Range": f"bytes={done}-"} | ({"If-Range": began_as} if began_as else {})
    request = urllib.request.Request(url, headers=headers if done else {})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not done:
            raise
        response = error
    # Not every server heeds If-Range.
    is_same = not began_as or _version(response) in ("", began_as)
    if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        if is_same and response.headers.get("Content-Range", f"/{done}").endswith(f"/{done}"):
            response.close()
            return None
    elif is_same or response.status != HTTPStatus.PARTIAL_CONTENT:
        return response
    response.close()
    return urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)


def _append(url: str, path: Path, progress: Progress, unpacked: bool) -> bool:
    """Make one request. True if the file is then known to be whole."""
    done, name = size_on_disk(path), path.name.removesuffix(PARTIAL).removesuffix(".fresh")
    if (response := _request_rest(url, path)) is None:
        return True
    with response:
        start = _first_byte(response, done)
        total = None if response.length is None else start + response.length
        is_page = response.headers.get_content_type() == "text/html"
        if is_page or start > done or not (start or begins_rightly(name, response.peek(64))):
            raise ConnectionError("the answer is a web page or another file, maybe from a proxy")
        if total is not None:
            job = f"Downloading {'and unpacking ' * unpacked}{name}"
            require_download_disk(path.parent, total * (1 + unpacked) - done, job)
        if start < done:
            _pass_over(response, path, start)
        if version := _version(response):
            _version_note(path).write_text(version, encoding="utf-8")
        with path.open("ab") as file:
            progress(Advance(f"download {name}", done, total, "B"))
            while piece := response.read1(_PIECE_BYTES):
                done += file.write(piece)
                progress(Advance(f"download {name}", done, total, "B"))
    if total is not None and done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")
    return total is not None


def _first_byte(response: Any, asked: int) -> int:
    """Where in the file the answer begins. Some servers send whole files only."""
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        return 0
    stated = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(stated[1]) if stated else asked


def _pass_over(response: Any, path: Path, start: int) -> None:
    """Read the part of an answer that `path` holds already, and make sure that the two agree."""
    with path.open("rb") as file:
        file.seek(start)
        while held := file.read(_PIECE_BYTES):
            if response.read(len(held)) != held:
                raise ConnectionError(
                    "the answer does not continue the bytes on disk. Either a proxy sent it, or "
                    f"the file has been published anew, and {path.name} must be deleted"
                )
