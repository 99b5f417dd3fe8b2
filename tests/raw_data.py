"""Raw files in the publishers' layouts, and a loopback server that hands them out."""

import gzip
import threading
import zlib
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.inputs.named.catalog import find_dataset
from polyprep.inputs.workspace import Workspace

ROLES = "train", "valid", "test"


def workspace_in(folder, progress=quiet):
    return Workspace(Location.of(folder / "shared"), folder, 2**30, progress)


def small_graph(nodes=60, channels=5):
    """Edges (2, E), features, labels with NaN, and a split of the labelled nodes."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=(nodes, 1)).astype(np.float32)
    labels[::4] = np.nan
    split = np.array_split(rng.permutation(np.flatnonzero(labels == labels)), 3)
    features = rng.standard_normal((nodes, channels), np.float32)
    return rng.integers(nodes, size=(2, 4 * nodes)), features, labels, split


def write_csv(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wt") as file:
        np.savetxt(file, values, "%.17g", ",")


def write_papers(folder, edges, features, labels, split, order="C"):
    for role, ids in zip(ROLES, split, strict=True):
        write_csv(folder / f"split/time/{role}.csv.gz", ids)
    (folder / "raw").mkdir()
    np.savez_compressed(
        folder / "raw/data.npz",
        edge_index=np.asarray(edges, np.int64, order),
        num_nodes_list=[len(features)],
        num_edges_list=[edges.shape[1]],
        node_feat=np.asarray(features, order=order),
    )
    np.savez_compressed(folder / "raw/node-label.npz", node_label=labels)


def write_ogb_text(folder, split_name, edges, labels, split, **tables):
    tables |= {"edge": edges.T, "node-label": labels}
    tables |= {"num-node-list": [len(labels)], "num-edge-list": [edges.shape[1]]}
    for name, values in tables.items():
        write_csv(folder / f"raw/{name.replace('_', '-')}.csv.gz", values)
    for role, ids in zip(ROLES, split, strict=True):
        write_csv(folder / f"split/{split_name}/{role}.csv.gz", ids)


def mirrored(name, server):
    """The data set `name`, with every address on the loopback server."""

    def moved(url):
        return url and f"{server.url}/{url.rpartition('/')[2]}"

    dataset = find_dataset(name)
    files = tuple(replace(file, url=moved(file.url)) for file in dataset.raw.files)
    return replace(
        dataset, raw=replace(dataset.raw, files=files, archive=moved(dataset.raw.archive))
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.requests.append((name, start))
        if server.strays and (stray := server.strays.pop(0)):
            status, kind, body = stray
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            return self.wfile.write(body)
        if name not in server.files:
            return self.send_error(404)
        data = server.files[name]
        tag = f'"{zlib.crc32(data)}"'
        start *= not server.heeds_if_range or self.headers.get("If-Range", tag) == tag
        if start >= len(data):
            self.send_response(416)
            self.send_header("Content-Range", f"bytes */{len(data)}")
            return self.end_headers()
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        if server.lengths:
            self.send_header("Content-Length", str(server.claimed or len(data) - start))
        self.end_headers()
        return self.wfile.write(data[start : server.stop_at][: server.cut_after])

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    """Set `cut_after` to drop each connection after some bytes, `stop_at` to go no further.

    `strays` are the (status, content type, body) of the next answers; None is a true answer.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.ranges = files, [], True
        server.strays, server.lengths, server.heeds_if_range = [], True, True
        server.cut_after = server.stop_at = server.claimed = None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
