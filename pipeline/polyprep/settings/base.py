"""Settings are declared once, as dataclass fields. Flags, TOML keys and keywords follow them."""

import difflib
import math
import numbers
import os
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from datetime import date, timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, Union, get_args, get_origin

from polyprep.core.errors import InputError

SECTIONS: dict[str, type["Settings"]] = {}  # by the name of the command's config table
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class ArrowStream(Protocol):
    """A pyarrow Table, a polars frame, a DuckDB result: whatever exports an Arrow stream."""

    def __arrow_c_stream__(self, *args: Any, **kwargs: Any) -> object: ...


# Types of settings whose values are checked by the code that reads them. On the command line each
# is text. Each alias carries its own name, which is what signatures show.
# A path, or the data itself: an array, a frame, a sequence of ids, a graph object.
Data = Annotated[str | os.PathLike[str] | Iterable[Any] | ArrowStream, "Data"]
Names = Annotated[str | Iterable[str], "Names"]  # "a,b" or ["a", "b"]
ValueList = Annotated[str | float | Iterable[str | float], "ValueList"]  # "-1,NA" or [-1, "NA"]
Numbers = Annotated[float | Iterable[Any], "Numbers"]  # one number, or an array of them
Time = Annotated[str | float | date, "Time"]  # a date, or one of the data's own time steps
Duration = Annotated[str | float | timedelta, "Duration"]
Response = Annotated[Callable[[float], float], "Response"]  # a filter, as h(λ)
Scheduler = Annotated[Any, "Scheduler"]  # an address, or a Dask Client, which is slow to import


def option(
    default: Any,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    metavar: str | None = None,
    flag: bool = True,
) -> Any:
    """Declare a setting. With `flag=False` it is offered in TOML and Python only.

    Annotate it as bool, int, float, str, a Literal or a union of them, or as one of the aliases
    above. None means "not given".
    """
    about = {"help": help, "minimum": minimum, "maximum": maximum, "metavar": metavar, "flag": flag}
    return field(default=default, metadata=about)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def kinds(setting: Field[Any]) -> list[Any]:
    """The types that a setting accepts, None aside."""
    is_union = get_origin(setting.type) in (Union, UnionType)
    every = get_args(setting.type) if is_union else (setting.type,)
    return [kind for kind in every if kind is not NoneType]


def alias_name(kind: Any) -> str | None:
    """`Names` for the alias of that name, and None for a plain type."""
    return get_args(kind)[1] if get_origin(kind) is Annotated else None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A command's settings.

    A subclass that sets `section` owns that table of a config file. `--help` lists the settings
    that a subclass declares under its `heading`.
    """

    section: ClassVar[str] = ""
    heading: ClassVar[str] = ""
    without_flag: ClassVar[tuple[str, ...]] = ()  # inherited settings that the command cannot use

    def __init_subclass__(cls) -> None:
        if "section" in vars(cls):
            SECTIONS[cls.section] = cls

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, /, **given: Any) -> Self:
        """The defaults, then the TOML file `config`, then those of `given` that are not None."""
        return cls(**cls.given(config, **given))

    @classmethod
    def given(cls, config: str | os.PathLike[str] | None = None, /, **given: Any) -> dict[str, Any]:
        """Only the values that `config` and the call name, unchecked."""
        refuse_unknown(given, _names(cls), "the call")
        values = _read_config(Path(config), cls) if config is not None else {}
        return values | {name: value for name, value in given.items() if value is not None}

    @classmethod
    def taken_from(cls, other: "Settings") -> Self:
        """The defaults, and the values of the settings that `other` has too."""
        return cls(**{name: getattr(other, name) for name in _names(cls) & _names(type(other))})

    @classmethod
    def flags(cls) -> list[Field[Any]]:
        """The settings that the command line offers."""
        return [s for s in fields(cls) if s.metadata["flag"] and s.name not in cls.without_flag]


def _checked(setting: Field[Any], value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None and setting.default is None:
        return None
    accepted, flag = kinds(setting), flag_name(setting.name)
    kind = next((kind for kind in accepted if _is_a(value, kind)), None)
    if kind is None:
        expected = [_KIND_NAMES.get(k) or "one of " + ", ".join(get_args(k)) for k in accepted]
        raise InputError(f"{flag} must be {' or '.join(expected)}, not {value!r}.")
    if kind not in (int, float):
        return value
    low, high = setting.metadata["minimum"], setting.metadata["maximum"]
    if low is not None and value < low:
        raise InputError(f"{flag} is {value}, and must be at least {low}.")
    if high is not None and value > high:
        raise InputError(f"{flag} is {value}, and the limit is {high}.")
    return kind(value)


def _is_a(value: Any, kind: Any) -> bool:
    if alias_name(kind):
        return True
    if get_origin(kind) is Literal:
        return isinstance(value, str) and value in get_args(kind)
    if kind is int:
        return isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if kind is float:
        return _is_a(value, int) or (isinstance(value, float) and math.isfinite(value))
    return isinstance(value, kind)


def _names(cls: type[Settings]) -> set[str]:
    return {setting.name for setting in fields(cls)}


def _read_config(path: Path, cls: type[Settings]) -> dict[str, Any]:
    """Top-level keys go to every command that has them; a command's own table overrides them."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from error
    if isinstance(document.get("nodes"), dict):
        raise InputError(f"{path} describes a graph, with its node types. Give it as --graph.")
    tables = {key: _snake(value) for key, value in document.items() if isinstance(value, dict)}
    shared = _snake({key: value for key, value in document.items() if key not in tables})
    refuse_unknown(tables, SECTIONS, f"the tables of {path}")
    refuse_unknown(shared, set().union(*map(_names, SECTIONS.values())), str(path))
    for section, table in tables.items():
        refuse_unknown(table, _names(SECTIONS[section]), f"[{section}] of {path}")
    return {key: shared[key] for key in _names(cls) & set(shared)} | tables.get(cls.section, {})


def _snake(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def refuse_unknown(
    keys: Collection[str], known: Collection[str], place: str, what: str = "setting"
) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            close += [name for name in known if name == f"{key}_column" and name not in close]
            meant = f"Did you mean {' or '.join(map(repr, close))}?"
            hint = meant if close else f"Known: {', '.join(sorted(known))}."
            raise InputError(f"Unknown {what} {key!r} in {place}. {hint}")
