"""A long benchmark's figures and log, kept on disk so that the same command carries on."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from benchmarks.measuring import GIB, Measured, measure
from polyprep.core.files import Location

_LOG_SECONDS, _LOOK_SECONDS = 2.0, 0.25
_LEAST_FREE_BYTES = 15e9


class Journal:
    """figures.json has each finished step's result, and the time and peaks of every attempt."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._file, self.log = folder, folder / "figures.json", folder / "log.txt"
        fresh = {"steps": {}, "seconds": {}, "peak_bytes": {}, "peak_disk": 0, "running": None}
        self.figures = json.loads(self._file.read_text()) if self._file.exists() else fresh
        self.figures.setdefault("free_at_first", shutil.disk_usage(folder).free)

    def was_cut_off_by_a_restart(self) -> bool:
        running = self.figures["running"]
        return running is not None and psutil.boot_time() > running["since"]

    def step(self, name: str, function: Callable[[], object]) -> object:
        """What `function` returns, now or in an earlier command."""
        steps = self.figures["steps"]
        if name not in steps:
            self.figures["running"] = {"step": name, "since": time.time()}
            self._save()
            steps[name], self.figures["running"] = function(), None
            self._save()
        return steps[name]

    def run(
        self,
        command: Sequence[object],
        account: Callable[[], str],
        kill_when: Callable[[], bool] = lambda: False,
    ) -> Measured:
        """Run a command. Its time is added as it passes, under the name that `account` gives."""
        looked = logged = time.monotonic()

        def look(peak_bytes: int, last: bool = False) -> bool:
            nonlocal looked, logged
            if (now := time.monotonic()) - looked < _LOOK_SECONDS and not last:
                return False
            self._add(name := account(), now - looked, peak_bytes)
            looked = now
            if now - logged > _LOG_SECONDS or last:
                logged = now
                self._write_log(name)
            return kill_when()

        done = measure(command, look)
        look(done.peak_bytes, last=True)
        return done

    def _add(self, name: str, seconds: float, peak_bytes: int) -> None:
        figures, free = self.figures, shutil.disk_usage(self._folder).free
        figures["seconds"][name] = figures["seconds"].get(name, 0) + seconds
        figures["peak_bytes"][name] = max(figures["peak_bytes"].get(name, 0), peak_bytes)
        figures["peak_disk"] = max(figures["peak_disk"], figures["free_at_first"] - free)
        if free < _LEAST_FREE_BYTES:
            sys.exit(f"Stopped with {free / 1e9:.0f} GB of disk left. Free some, and run it again.")

    def _write_log(self, name: str) -> None:
        memory, disk = psutil.virtual_memory(), shutil.disk_usage(self._folder)
        resident = self.figures["peak_bytes"][name]
        with self.log.open("a") as file:
            file.write(
                f"{time.strftime('%F %T')} {name}: peak {resident / GIB:.2f} GiB; free memory "
                f"{memory.available / GIB:.2f} GiB, free disk {disk.free / GIB:.1f} GiB\n"
            )
            file.flush()
            os.fsync(file.fileno())
        self._save()

    def _save(self) -> None:
        Location.of(self._file).write(json.dumps(self.figures, indent=1).encode())
