import hashlib
import shutil

import numpy as np
import pytest

import polyprep
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.named.catalog import find_dataset
from polyprep.inputs.named.download import download
from raw_data import mirrored, serving, small_graph, workspace_in, write_papers

DATA = np.random.default_rng(0).bytes(10_000)
SUM = hashlib.sha256(DATA).hexdigest()
STRAYS = [
    (200, "text/html", b"Sign in to the network"),
    (200, "application/octet-stream", b"<!DOCTYPE html>" + bytes(5000)),
    (200, "text/plain", b"blocked"),
    (200, "application/zip", b"PK" + bytes(5000)),
]


@pytest.fixture
def server():
    with serving({"file": DATA}) as server:
        yield server


def test_a_cut_connection_is_resumed_with_progress(server, tmp_path):
    server.cut_after, events = 4000, []
    download(f"{server.url}/file", tmp_path / "file", SUM, events.append)
    assert (tmp_path / "file").read_bytes() == DATA
    assert [start for _, start in server.requests] == [0, 4000, 8000]
    assert (events[0].done, events[-1].done, events[-1].total) == (0, 10_000, 10_000)


def test_a_failed_download_is_not_trusted_and_the_next_run_carries_on(server, tmp_path):
    server.stop_at = 6000
    with pytest.raises(InputError, match="6,000 of 10,000"):
        download(f"{server.url}/file", tmp_path / "file", None, quiet)
    assert not (tmp_path / "file").exists()
    server.stop_at = None
    download(f"{server.url}/file", tmp_path / "file", None, quiet)
    assert ((tmp_path / "file").read_bytes(), server.requests[-1]) == (DATA, ("file", 6000))


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("leftover", [DATA[:10], DATA, b"wrong", DATA * 2], ids=len)
def test_any_leftover_ends_in_the_right_file(server, tmp_path, ranges, leftover):
    server.ranges = ranges
    (tmp_path / "file.partial").write_bytes(leftover)
    download(f"{server.url}/file", tmp_path / "file", SUM, quiet)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": DATA}


@pytest.mark.parametrize("heeds", [True, False])
@pytest.mark.parametrize("new", [b"x" + DATA[1:], DATA[::-1][:300]], ids=len)
def test_two_versions_of_a_file_are_never_joined(server, tmp_path, heeds, new):
    server.stop_at, server.heeds_if_range = 6000, heeds
    with pytest.raises(InputError, match="are kept"):
        download(f"{server.url}/file", tmp_path / "file", None, quiet)
    server.stop_at, server.files["file"] = None, new
    with pytest.raises(InputError, match=r"published anew, and file\.partial must be deleted"):
        download(f"{server.url}/file", tmp_path / "file", None, quiet)
    (tmp_path / "file.partial").unlink()
    download(f"{server.url}/file", tmp_path / "file", None, quiet)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": new}


def test_a_wrong_sum_leaves_nothing(server, tmp_path):
    with pytest.raises(InputError, match="SHA-256"):
        download(f"{server.url}/file", tmp_path / "file", "0" * 64, quiet)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def papers(server, tmp_path):
    write_papers(tmp_path / "made/papers100M-bin", *small_graph())
    shutil.make_archive(tmp_path / "papers", "zip", tmp_path / "made")
    server.files["papers100M-bin.zip"] = (tmp_path / "papers.zip").read_bytes()
    (tmp_path / "data").mkdir()
    dataset = mirrored("papers100M", server)
    return lambda: dataset.locate(str(tmp_path / "data"))


def test_an_archive_is_fetched_once_and_its_identity_stays(papers, server, tmp_path):
    before = papers()
    assert not server.requests
    assert before.open(workspace_in(tmp_path)).nodes == 60
    assert papers().identity == before.identity
    papers().open(workspace_in(tmp_path))
    assert len(server.requests) == 1
    assert not list((tmp_path / "data").rglob("*.zip*"))
    np.savez(tmp_path / "data/papers100M/raw/node-label.npz", node_label=np.zeros(60))
    assert papers().identity != before.identity


@pytest.mark.parametrize("kept", [0.5, 1])
def test_a_zip_on_disk_is_completed_or_used_as_it_is(papers, server, tmp_path, kept):
    whole, own = server.files["papers100M-bin.zip"], tmp_path / "data/papers100M-bin.zip"
    own.write_bytes(whole[: int(kept * len(whole))])
    assert papers().open(workspace_in(tmp_path)).nodes == 60
    assert [start for _, start in server.requests] == ([len(whole) // 2] if kept < 1 else [])
    assert own.read_bytes() == whole


@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_answer_never_shortens_the_users_zip(papers, server, tmp_path, stray):
    whole, own = server.files["papers100M-bin.zip"], tmp_path / "data/papers100M-bin.zip"
    own.write_bytes(whole[:1000])
    server.strays = [stray] * 3
    with pytest.raises(InputError, match="are kept in"):
        papers().open(workspace_in(tmp_path))
    assert own.read_bytes() == whole[:1000]
    assert papers().open(workspace_in(tmp_path)).nodes == 60
    assert own.read_bytes() == whole


@pytest.mark.parametrize("stray", [*STRAYS[:3], (503, "text/plain", b"")])
def test_the_first_request_and_a_later_one_outlast_stray_answers(papers, server, tmp_path, stray):
    server.strays, server.cut_after = [stray, stray, None, stray], 2000
    assert papers().open(workspace_in(tmp_path)).nodes == 60
    assert [start for _, start in server.requests[:5]] == [0, 0, 0, 2000, 2000]


def test_answers_without_a_length_are_not_taken_for_the_whole_file(papers, server, tmp_path):
    server.lengths, server.cut_after = False, 2000
    assert papers().open(workspace_in(tmp_path)).nodes == 60


def test_a_users_file_that_is_no_zip_is_left_alone(papers, server, tmp_path):
    (own := tmp_path / "data/papers100M-bin.zip").write_bytes(b"<html>Sign in</html>")
    with pytest.raises(InputError, match="is not the archive"):
        papers().open(workspace_in(tmp_path))
    assert (own.read_bytes(), server.requests) == (b"<html>Sign in</html>", [])


def test_the_disk_for_a_download_is_known_before_it_starts(papers, server, tmp_path):
    whole = papers().download
    assert (round(whole.kept_bytes / 2**30), round(whole.peak_bytes / 2**30)) == (56, 112)
    server.stop_at = 1000
    with pytest.raises(InputError, match="are kept"):
        papers().open(workspace_in(tmp_path))
    assert papers().download.peak_bytes == whole.peak_bytes - 1000
    server.stop_at = None
    papers().open(workspace_in(tmp_path))
    assert papers().download is None


def test_every_address_is_https():
    raws = [find_dataset(listing.name).raw for listing in polyprep.datasets()]
    urls = [url for raw in raws for url in (raw.archive, *(f.url for f in raw.files)) if url]
    assert {url.partition(":")[0] for url in urls} == {"https"}


def test_dead_links_are_named_with_the_place_for_the_files(tmp_path):
    with pytest.raises(InputError, match=f"(?s){tmp_path}/pokec/pokec.mat.*reported dead"):
        find_dataset("pokec").locate(str(tmp_path)).open(workspace_in(tmp_path))


def test_a_damaged_archive_is_dropped_and_fetched_again(papers, server, tmp_path):
    whole = server.files["papers100M-bin.zip"]
    place = whole.index(b"raw/data.npz") + 500
    server.files["papers100M-bin.zip"] = whole[:place] + bytes(8) + whole[place + 8 :]
    with pytest.raises(InputError, match="arrived damaged"):
        papers().open(workspace_in(tmp_path))
    server.files["papers100M-bin.zip"] = whole
    assert papers().open(workspace_in(tmp_path)).nodes == 60


def test_an_archive_that_cannot_be_unpacked_here_is_not_started(papers, server, tmp_path):
    server.claimed = int(0.8 * shutil.disk_usage(tmp_path).free)
    with pytest.raises(InputError, match=r"and unpacking papers100M-bin.zip needs .* free"):
        papers().open(workspace_in(tmp_path))
    assert not list((tmp_path / "data").rglob("*.zip*"))


def test_with_no_network_the_message_gives_the_address_and_the_folder(tmp_path):
    with serving({}) as server:
        inputs = mirrored("cora", server).locate(str(tmp_path))
    with pytest.raises(InputError, match=f"{server.url}/ind.cora.allx.*by hand into {tmp_path}"):
        inputs.open(workspace_in(tmp_path))


@pytest.fixture
def texas(server, data_dir, tmp_path):
    server.files |= {path.name: path.read_bytes() for path in (data_dir / "texas").iterdir()}
    return mirrored("texas", server).locate(str(tmp_path))


def test_a_truncated_copy_is_repaired_and_an_edited_one_is_kept(texas, tmp_path):
    assert texas.open(workspace_in(tmp_path)).splits.count == 10
    edges = tmp_path / "texas/out1_graph_edges.txt"
    whole = edges.read_bytes()
    edges.write_bytes(whole[:1000])
    texas.open(workspace_in(tmp_path))
    assert edges.read_bytes() == whole
    edges.write_bytes(whole + b"0\t1\n")
    with pytest.raises(InputError, match="not the published file"):
        texas.open(workspace_in(tmp_path))
    assert edges.read_bytes() == whole + b"0\t1\n"


def test_absent_splits_cost_a_warning(texas, server, tmp_path):
    del server.files["texas_split_0.6_0.2_3.npz"]
    with pytest.warns(UserWarning, match="without the published splits"):
        assert texas.open(workspace_in(tmp_path)).splits is None


def test_a_stray_answer_keeps_the_leftover_of_a_file_with_a_sum(server, tmp_path):
    (tmp_path / "file.partial").write_bytes(DATA[:6000])
    server.strays = [STRAYS[0]] * 9
    with pytest.raises(InputError, match="web page"):
        download(f"{server.url}/file", tmp_path / "file", SUM, quiet)
    assert (tmp_path / "file.partial").read_bytes() == DATA[:6000]
