"""Paths, URLs, atomic writes and locks."""

import errno
import fcntl
import json
import ntpath
import os
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from polyprep import InputError
from polyprep.core import files
from polyprep.core.files import Location
from polyprep.core.outputs import replacing
from polyprep.store.lease import hold
from polyprep.store.tasks import Watch


@pytest.fixture
def web(tmp_path):
    """Serves `tmp_path` whole files at a time, and notes what was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            return self.send_error(403) if "expired" in self.path else super().do_GET()

        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        server.shutdown()


def test_a_web_file_is_known_by_its_contents(web, tmp_path):
    def identity(text, query=""):
        (tmp_path / "e.csv").write_text(text)
        return Location.of(f"{web.url}/e.csv{query}").identity()

    first = identity("0,1\n")
    assert identity("0,2\n") != first
    assert (
        identity("0,1\n", "?Signature=new") == first == Location.of(tmp_path / "e.csv").identity()
    )


def test_a_signed_url_is_sent_as_it_is_and_never_shown(web, tmp_path):
    (tmp_path / "x.npy").write_bytes(b"0123456789")
    file = Location.of(f"{web.url}/x.npy?Credential=a%2Fb&Signature=c%3D")
    assert (file.name, str(file), file.size()) == ("x.npy", f"{web.url}/x.npy", 10)
    assert [file.read(2, 5), file.read(0, 3), file.read(7)] == [b"234", b"012", b"789"]
    assert set(web.asked) == {"/x.npy?Credential=a%2Fb&Signature=c%3D"}


def test_a_refused_request_is_not_taken_for_a_missing_file(web):
    assert not Location.of(f"{web.url}/absent.csv").exists()
    with pytest.raises(ConnectionError, match="403") as refusal:
        Location.of(f"{web.url}/e.csv?Signature=expired").exists()
    assert "Signature" not in str(refusal.value)


@pytest.mark.parametrize("typed", [r"C:\data\g.zarr", "C:/data/g.zarr/", "file:///C:/data/g.zarr"])
def test_drive_paths(typed, monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    store = Location.of(typed)
    assert (store.is_local, store.name, store.parent.url) == (True, "g.zarr", "C:/data")
    assert (store.parent.parent / "other").url == "C:/other"
    assert store.parent.parent.url == "C:/"


def test_an_output_clears_what_dead_commands_left_and_nothing_else(tmp_path):
    dead = subprocess.Popen([sys.executable, "-S", "-c", ""])
    dead.wait()
    stale = [f"o.csv.{dead.pid}-0123456789ab.partial", "o.csv.0a1b2c3d.partial"]
    kept = [f"o.csv.{os.getppid()}-0123456789ab.partial", "o.csv.mine.partial"]
    for name in *stale, *kept:
        (tmp_path / name).touch()
    (earlier_owner_of_id := tmp_path / "o.csv.1-0123456789ab.partial").mkdir()
    os.utime(earlier_owner_of_id, (0, 0))
    with replacing(tmp_path / "o.csv") as file:
        file.write_text("new")
    assert {path.name for path in tmp_path.iterdir()} == {"o.csv", *kept}


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_locks_a_store_is_held_by_its_lease(tmp_path, monkeypatch, code):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr("polyprep.store.lease._SETTLE_SECONDS", 0)
    root = Location.of(tmp_path)
    (root / "work/lock").write(b"1\nelsewhere\n")
    killed = {"token": "old", "host": "elsewhere", "pid": 1, "expires": time.time() - 1}
    (root / "work/lease.json").write(json.dumps(killed).encode())
    with hold(root), pytest.raises(InputError, match="in use"), hold(root):
        pass
    with hold(root) as lease:
        assert lease.expiry() > time.time()


@pytest.mark.parametrize("code", [errno.ESTALE, errno.EIO])
def test_a_task_outlives_a_failed_read_of_the_lease(tmp_path, monkeypatch, code):
    read, failures = Location.read, [OSError(code, os.strerror(code))]

    def flaky(file):
        if failures:
            raise failures.pop()
        return read(file)

    with hold(Location.of(tmp_path)) as lease:
        watch = Watch(lease, lambda *counts: None)
        watch.check()
        monkeypatch.setattr(Location, "read", flaky)
        watch.check()
    assert not failures


@pytest.mark.parametrize("name", ["g[1]", "g?", "g*"])
def test_a_name_in_a_url_is_no_wildcard(name):
    root = Location.of("memory://wildcards")
    for folder in name, "g1":
        (root / folder / "a" / name).write(folder.encode())
    own = root / name
    assert (own.children(), own.size(), (own / "a" / name).read()) == (
        ["a"],
        len(name),
        name.encode(),
    )
    (own / "a" / name).remove()
    assert not (own / "a" / name).exists()
    (own / "b").write(b"")
    own.remove()
    assert (root.children(), (root / "g1" / "a" / name).read()) == (["g1"], b"g1")
    root.remove()
