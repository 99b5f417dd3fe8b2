"""What the benchmarks of views share: a precompute that is killed, and then resumed."""

import hashlib
import shutil
from pathlib import Path

from benchmarks.measuring import measure


def kill_and_resume(command: list[object], store: Path) -> None:
    """`command` has made `store`. Make it again, with a kill once a view's second unit is done."""
    expected = _digest(store)
    shutil.rmtree(store)
    killed = measure(command, lambda _: any(store.glob("views/*/done/1")))
    resumed = measure(command)
    assert killed.killed
    assert _digest(store) == expected
    print(f"killed after {killed.seconds:.1f} s, and {resumed.seconds:.1f} s to the same bits")


def _digest(store: Path) -> str:
    running = hashlib.sha256()
    for file in sorted(store.glob("views/*/*/c.*")):
        running.update(file.read_bytes())
    return running.hexdigest()
