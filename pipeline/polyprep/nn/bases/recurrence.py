"""Running a three-term recurrence, forwards or backwards."""

from collections.abc import Iterable, Iterator, Sequence

from polyprep.nn.bases.space import AnyArray, Scalars, Space

# (scale, stay, back): g_(k+1) = (scale·μ + stay)·g_k + back·g_(k-1). The first `back` is 0.
Step = tuple[Scalars, Scalars, Scalars]


def recur(space: Space, x: AnyArray, steps: Iterable[Step]) -> Iterator[AnyArray]:
    """g_k(P)x for g_0 = 1, and one more term for each step."""
    before = now = x
    yield now
    for step in steps:
        before, now = now, space.step(now, before, *step)
        yield now


def clenshaw(space: Space, steps: Sequence[Step], signals: Iterator[AnyArray | None]) -> AnyArray:
    """Σ_k g_k(P) y_k in K multiplies. `signals` yields y_K first; None stands for zero."""
    later = now = next(signals)
    later_back: Scalars = 0
    for (scale, stay, back), signal in zip(reversed(steps), signals, strict=True):
        later, now = now, space.step(now, later, scale, stay, later_back)
        later_back = back
        if signal is not None:
            now = space.add(now, 1, signal)
    return now
