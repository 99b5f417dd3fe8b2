"""How long each stage of a precompute holds the GIL, from py-spy's samples."""

import json
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

from benchmarks.measuring import Measured, measure, stage_seconds

RATE = 100
# The first of these that a sample's stack names is its stage. Threads that inflate serve two.
STAGES_BY_FILE = {
    "<frozen importlib": ["imports"],
    "ingest/features.py": ["features"],
    "survey_nodes": ["planning"],  # it runs before the nodes stage, and outside its seconds
    "ingest/nodes.py": ["nodes"],
    "ingest/": ["graph"],
    "inputs/arrays/": ["features", "graph"],
    "polyprep/views/": ["basis"],
    "": ["Dask, flushing and the rest"],
}


def sampled(command: list[object], folder: Path) -> tuple[Measured, dict]:
    """Run a precompute that has --json, print each stage's share, and return its result too."""
    program = shutil.which("py-spy") or Path(sys.executable).with_name("py-spy")
    spy = [program, "record", "--gil", "--nonblocking"]
    spy += ["--full-filenames", "--rate", RATE, "--format", "raw", "--output", folder / "samples"]
    run, held = measure([*spy, "--", *command]), Counter()
    result = json.loads(next(line for line in run.output.splitlines() if line.startswith("{")))
    # Without blocking, py-spy now and then reads garbage for a name, which may break its line.
    for stack, count in re.findall(r"(?m)^(.*) ([0-9]+)$", (folder / "samples").read_text()):
        for stage in next(stages for file, stages in STAGES_BY_FILE.items() if file in stack):
            held[stage] += int(count) / RATE
    seconds, threads = stage_seconds(result), result["plan"]["threads"]
    for stage, own in held.most_common():
        whole = seconds.get(stage, run.seconds) * threads
        print(f"  {stage} holds the GIL for {own:.2f} s, {own / whole:.1%} of its threads' time")
    return run, result
