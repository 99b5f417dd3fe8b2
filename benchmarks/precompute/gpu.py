"""Everything that needs a GPU, from generated data, in under ten minutes.

python -m benchmarks.precompute.gpu [tests] [kernel] [job] [training] [--rehearse]

It needs the development dependencies, about 40 GB of GPU memory and 20 GB of disk. --rehearse runs
the same scripts on the CPU at a tiny size, in Triton's interpreter, where times mean nothing.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
# For each part: its command, and its flags on a GPU and in a rehearsal.
PARTS = {
    "tests": ("-m pytest -q -k cuda", "--numprocesses 8 --dist worksteal", "tests/views"),
    "kernel": ("-m benchmarks.precompute.gpu_kernel", "", "--nodes 40"),
    "job": (
        "-m benchmarks.precompute.peers --device cuda --peers pyg",
        "--nodes 4000000",
        "--nodes 300 --order 1 --repeats 1",
    ),
    "training": (
        "-m benchmarks.models.training",
        "--device cuda",
        "--device cpu --nodes 2000 --epochs 1",
    ),
}


def run(name: str, rehearse: bool) -> bool:
    command, real, tiny = PARTS[name]
    words, started = f"{command} {tiny if rehearse else real}".split(), time.perf_counter()
    print(f"== {name}: python {' '.join(words)}", flush=True)
    environment = os.environ | ({"TRITON_INTERPRET": "1"} if rehearse else {})
    failed = subprocess.run([sys.executable, *words], cwd=ROOT, env=environment).returncode
    print(f"== {name} {'FAILED after' if failed else 'took'} {time.perf_counter() - started:.0f} s")
    return not failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--rehearse", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part named {unknown.pop()}")
    if not given.rehearse:
        import torch

        if not torch.cuda.is_available():
            sys.exit("torch finds no GPU. --rehearse runs without one.")
    passed = [run(name, given.rehearse) for name in given.parts or PARTS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
