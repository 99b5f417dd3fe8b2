"""Amounts of memory, disk and other things, as users type and read them."""

from polyprep.core.errors import InputError

MIB = 2**20


def memory_budget(memory: str | int | None) -> int:
    """`--memory` in bytes. It defaults to most of what is free, container limits included."""
    import psutil
    from dask.utils import parse_bytes

    if memory is None:
        from distributed.system import memory_limit

        free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
        return int(0.85 * min(free, memory_limit()))
    try:
        size = parse_bytes(memory)
    except (ValueError, OverflowError):
        size = 0
    if size < MIB:
        raise InputError(f"--memory {memory} is not a usable size. Write it like 16GiB or 1500MB.")
    return size


def format_size(size: float) -> str:
    """`size` bytes in the binary units that `--memory` is usually given in."""
    from dask.utils import format_bytes

    return format_bytes(int(size))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
