"""The figures at ogbn-papers100M's shape, from generated data, through the real commands.

python -m benchmarks.precompute.papers100m [PART ...] [--folder .] [--rehearse]

  tests       the tests that need a GPU
  full        the full shape on the card, checked against the generator, and then training on it
  cpu         the full shape on the cores alone
  small-card  the full shape with 15 GiB of the card free and label views, killed and resumed
  download    a tenth of the shape from the download's layout, with the time that holds the GIL
  sign        a tenth from npy files, beside PyG's SIGN on the same card

All of them need the development dependencies, 16 cores, 100 GiB of memory and 50 GB of disk, and
`sign` needs 94 GiB on the card. `cpu` and `download` need no GPU. --rehearse runs everything on a
tiny graph in Triton's interpreter, where times mean nothing.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import polyprep
from benchmarks.fixtures import papers100m, save_graph
from benchmarks.measuring import GIB, POLYPREP, Measured, machine, measure, stage_seconds
from benchmarks.precompute import gil, source_check
from benchmarks.precompute.download_layout import save_download

HERE = Path(__file__).parent
WITH_LABELS = "--views", "features,labels/edges,labels/edges/edges"
TIME_EPOCHS = """
import sys, time, polyprep
def note(event):
    if getattr(event, "unit", "") == "epochs" and event.done:
        print(event.done, time.time())
polyprep.train(store=sys.argv[1], out=sys.argv[2], epochs=int(sys.argv[3]), progress=note)
"""


class Parts:
    """Each public method is a part, and has `folder` to itself."""

    def __init__(self, folder: Path, rehearse: bool) -> None:
        self._folder, self._store, self._rehearse = folder, folder / "store.zarr", rehearse
        tiny = replace(papers100m(2e-6), edges=500, classes=4, labeled=0.5)
        self._whole, self._tenth = (tiny, tiny) if rehearse else (papers100m(1), papers100m(0.1))
        self._order, self._card = (2, "cuda") if rehearse else (10, "auto")

    def tests(self) -> None:
        processes = psutil.cpu_count() // 2
        command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", f"-n{processes}"]
        subprocess.run(command, cwd=HERE.parents[1], check=True)

    def full(self) -> None:
        report(measure(self._precompute(self._card, "--dataset", self._whole.name)))
        print("  v_1 and v_2:", source_check.check(self._whole, polyprep.open_store(self._store)))
        started, epochs = time.time(), 3 if self._rehearse else 20
        run = measure([sys.executable, "-c", TIME_EPOCHS, self._store, self._folder / "r", epochs])
        numbers, times = np.loadtxt(run.output.splitlines()).T
        ends = times[np.unique(numbers, return_index=True)[1]]
        print(
            f"  train: {run.seconds:.1f} s; the first epoch ends after {ends[0] - started:.1f} s, "
            f"and the others take {np.median(np.diff(ends)):.2f} s each"
        )

    def cpu(self) -> None:
        report(measure(self._precompute("cpu", "--dataset", self._whole.name)))

    def small_card(self) -> None:
        flags = "--memory", "30GiB", *WITH_LABELS
        command = self._precompute(self._card, "--dataset", self._whole.name, *flags)
        with card_filled_but_for(15 * GIB):
            first = measure(command, lambda _: self._has("basis/features/*/vectors/c.0.1.*"))
            assert first.killed, "the job ended before it could be killed"
            print(f"  killed after {first.seconds:.1f} s, and resumed:")
            report(measure(command))
        print("  v_1 and v_2:", source_check.check(self._whole, polyprep.open_store(self._store)))

    def download(self) -> None:
        save_download(self._tenth, self._folder)
        os.sync()
        command = self._precompute(
            self._card, "--dataset", "papers100M", "--data-dir", self._folder
        )
        report(*gil.sampled(command, self._folder))

    def sign(self) -> None:
        files = save_graph(self._folder, self._tenth)
        report(ours := measure(self._precompute(self._card, *files)))
        device = "cpu" if self._rehearse else "cuda"
        peer = [sys.executable, HERE / "peer_scripts.py", "pyg", self._folder, self._order, device]
        theirs = measure(peer).seconds
        print(f"  PyG's SIGN: {theirs:.1f} s, which is {theirs / ours.seconds:.2f}x as long")

    def _compile(self) -> None:
        """Keeps most of numba's and Triton's compiling, which is done once, out of the times."""
        files = save_graph(self._folder, self._tenth if self._rehearse else papers100m(2e-3))
        for device in ("cpu", "cuda") if self._rehearse or has_card() else ("cpu",):
            measure(self._precompute(device, *files, *WITH_LABELS))
            shutil.rmtree(self._store)

    def _precompute(self, device: str, *flags: object) -> list[object]:
        own = "--device", device, "--order", self._order, "--store", self._store
        return [*POLYPREP, "precompute", "--precision", "half", "--json", *own, *flags]

    def _has(self, pattern: str) -> bool:
        with suppress(FileNotFoundError):
            return any(self._store.glob(pattern))
        return False


def report(run: Measured, result: dict | None = None) -> None:
    result = result or json.loads(run.output)
    plan, stages = result["plan"], stage_seconds(result)
    busy = run.processor_seconds / run.seconds / psutil.cpu_count()
    print(
        f"  {run.seconds:.1f} s for {result['nodes']:,} nodes on the "
        f"{'card' if plan['device_bytes'] else 'CPU'}, in blocks of {plan['block_channels']}: "
        + ", ".join(f"{name} {seconds:.1f}" for name, seconds in stages.items())
        + f"; peak {run.peak_bytes / GIB:.2f} GiB, planned {plan['peak_memory_bytes'] / GIB:.2f}; "
        f"the cores are {busy:.0%} busy"
    )


def has_card() -> bool:
    import torch

    return torch.cuda.is_available()


@contextmanager
def card_filled_but_for(free_bytes: int) -> Iterator[None]:
    import torch

    filler = []
    if has_card():
        taken = max(torch.cuda.mem_get_info()[0] - free_bytes, 0)
        filler.append(torch.empty(taken, dtype=torch.uint8, device="cuda"))
    try:
        yield
    finally:
        filler.clear()
        torch.cuda.empty_cache()


def succeeds(name: str, given: argparse.Namespace) -> bool:
    print(f"{name.lstrip('_')}:", flush=True)
    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        try:
            getattr(Parts(Path(folder).resolve(), given.rehearse), name.replace("-", "_"))()
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            return False
    return True


def main() -> None:
    names = [name.replace("_", "-") for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=names)
    parser.add_argument("--folder", default=".")
    parser.add_argument("--rehearse", action="store_true")
    given, started = parser.parse_args(), time.perf_counter()
    if unknown := set(given.parts) - set(names):
        parser.error(f"there is no part named {unknown.pop()}")
    if given.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
    elif set(given.parts) - {"cpu", "download"} and not has_card():
        parser.error("torch finds no GPU")
    print(machine(), flush=True)
    passed = [succeeds(name, given) for name in ["_compile", *given.parts]]
    print(f"{sum(passed)} of {len(passed)} succeeded, in {time.perf_counter() - started:.0f} s")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
