"""Times training epochs beside TensorDataset + DataLoader, on rows of papers100M's shape.

    python -m benchmarks.models.training [--nodes 130000] [--epochs 3] [--device auto] [--threads N]

The graph is generated, with 128 channels, K=10 and 172 classes. Each figure is the median epoch,
and the loops take turns. The streamed copy is dropped from the page cache before each epoch.
"""

import argparse
import os
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils.data import DataLoader, TensorDataset

import polyprep
from polyprep.core.events import quiet
from polyprep.models.batches.rows import ResidentRows
from polyprep.models.batches.streaming import StreamedRows
from polyprep.models.setup import Setup
from polyprep.settings.train import TrainSettings

PAPERS100M = {"hidden": 2048, "layers": 3, "batch_size": 10_000, "input_dropout": 0}
WIDE_MODEL_BATCHES = 3


def our_loop(fit):
    return lambda epoch: float(sum(fit.steps(epoch)))


def usual_loop(fit):
    """The same model, kernels and optimiser: only the loading differs."""
    examples, device, rows = fit.data.examples, fit.data.device, fit.split.train
    vectors = torch.from_numpy(examples.store.view().read_stored(examples.rows[rows]))
    data = TensorDataset(vectors, torch.from_numpy(examples.labels[rows]))
    size, model = fit.network.recipe.batch_size, fit.network
    loader = DataLoader(data, size, shuffle=True, pin_memory=device.type == "cuda")

    def run(epoch):
        for x, y in loader:
            index = torch.arange(len(x), device=device)
            loss = model.training_loss([x.to(device)], index, y.to(device))
            loss.backward()
            fit.optimizer.step()
            fit.optimizer.zero_grad()
        return loss.item()

    return run


def rates(loops, rows, epochs, before=lambda: None):
    seconds = [[] for _ in loops]
    for epoch in range(epochs + 1):
        for loop, times in zip(loops, seconds, strict=True):
            before()
            start = time.perf_counter()
            loop(epoch)
            times.append(time.perf_counter() - start)
    return [rows / statistics.median(times[1:]) for times in seconds]


def forget(scratch):
    file = scratch.opened()
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def against_dataloader(trainer, seed, epochs):
    loops = [loop(trainer.start(seed)) for loop in (our_loop, usual_loop)]
    ours, usual = rates(loops, len(seed.split.train), epochs)
    return f"polyprep {ours:,.0f}, DataLoader {usual:,.0f}, ratio {ours / usual:.2f}"


def against_memory(trainer, seed, epochs, folder):
    held = trainer.start(seed)
    stream = StreamedRows(held.rows.request, trainer.data.device, folder)
    loops = [our_loop(trainer.start(seed, stream)), our_loop(held)]
    streamed, held = rates(loops, len(seed.split.train), epochs, lambda: forget(stream.file))
    stream.close()
    return f"streamed {streamed:,.0f}, in memory {held:,.0f}, ratio {streamed / held:.2f}"


def waiting_share(fit, epoch):
    """Of an epoch on the GPU's own clock, the share between one step's end and the next's start."""
    marks, batches = [], fit.rows.batches

    def mark():
        marks.append(torch.cuda.Event(enable_timing=True))
        marks[-1].record()

    def marked(*arguments):
        mark()
        for batch in batches(*arguments):
            mark()
            yield batch
            mark()

    fit.rows = SimpleNamespace(batches=marked)
    our_loop(fit)(epoch)
    torch.cuda.synchronize()
    gaps = [start.elapsed_time(stop) for start, stop in pairwise(marks)]
    return sum(gaps[::2]) / sum(gaps), len(fit.split.train) / sum(gaps) * 1000


def on_a_gpu(trainer, seed, epochs, folder):
    """papers100M's model, with its rows in each of the three places."""
    held, device = trainer.start(seed).rows, trainer.data.device
    stream = StreamedRows(held.request, device, folder)
    in_ram = ResidentRows(held.request, device, home=torch.device("cpu"))
    for place, rows in {"on the GPU": held, "in RAM": in_ram, "streamed": stream}.items():
        found = []
        for epoch in range(epochs + 1):
            fit = trainer.start(seed, rows)
            forget(stream.file)
            found.append(waiting_share(fit, epoch))
        share, rate = map(statistics.median, zip(*found[1:], strict=True))
        print(f"2048 wide, rows {place}: {rate:,.0f}, and the GPU waits {share:.0%} of the time")
    stream.close()


def compare(settings, folder, epochs):
    setup = Setup(replace(settings, **PAPERS100M), quiet)
    seed, batch_size = setup.seed_data(0, folder), PAPERS100M["batch_size"]
    print(f"{setup.data.device}, {torch.get_num_threads()} threads; rows a second")
    for size in 1024, batch_size:
        narrow = setup.trainer_with(hidden=256, batch_size=size)
        print(f"256 wide, batches of {size:,}: {against_dataloader(narrow, seed, epochs)}")
    print(f"256 wide, batches of {size:,}: {against_memory(narrow, seed, epochs, folder)}")
    narrow.close()
    if setup.data.device.type == "cuda":
        on_a_gpu(setup.trainer, seed, epochs, folder)
        return
    few = seed.split._replace(train=seed.split.train[: WIDE_MODEL_BATCHES * batch_size])
    found = against_memory(setup.trainer, replace(seed, split=few), epochs, folder)
    print(f"2048 wide, batches of {batch_size:,}: {found}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=130_000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--scratch", help="where the store and the streamed copy go")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        store = polyprep.precompute(
            dataset=f"generated:nodes={arguments.nodes},channels=128,classes=172",
            store=Path(folder) / "store.zarr",
            threads=arguments.threads,
        )
        settings = TrainSettings(store=store, device=arguments.device, threads=arguments.threads)
        compare(settings, Path(folder), arguments.epochs)


if __name__ == "__main__":
    main()
