"""Column names of any type, and finding a fit's columns in a later table."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, Protocol

from gpuforest.inputs.objects import name_of


class Named(Protocol):
    """A schema's names."""

    @property
    def names(self) -> tuple[str, ...] | None: ...

    @property
    def headings(self) -> tuple[str, ...] | None: ...


def heading(name: Any) -> str:
    """Return a name as text, which a model file can hold and a CSV file gives back."""
    if type(name) in (str, int):
        return str(name)
    return str(tuple(map(heading, name))) if isinstance(name, tuple) else str(name_of(name))


def headings_of(names: Sequence[Any]) -> tuple[str, ...]:
    found = tuple(map(heading, names))
    if len(set(found)) == len(found):
        return found
    texts = {name for name in names if isinstance(name, str)}  # 1 beside "1"
    pairs = zip(names, found, strict=True)
    return tuple(f"<{h}>" if h in texts and not isinstance(n, str) else h for n, h in pairs)


def match_columns(
    keys: tuple[Any, ...], fitted: Named | None
) -> tuple[list[int] | None, tuple[str, ...] | None, tuple[str, ...]]:
    """Return the places of the columns to take, or None for all, and their names and headings."""
    names = keys if all(map(isinstance, keys, repeat(str))) else None
    headings = names or headings_of(keys)
    if fitted and (wanted := fitted.headings) and wanted != headings:
        places = find_columns(wanted, bool(fitted.names), keys, headings)
        if places is not None:
            return places, fitted.names, wanted
    return None, names, headings


def find_columns(
    wanted: tuple[str, ...], were_text: bool, names: Sequence[Any], headings: tuple[str, ...]
) -> list[int] | None:
    """Return the places of the wanted columns among these, or None if they go by position."""
    were_default = not were_text and are_default(wanted)
    if were_default and are_default(headings):
        return None
    places = {name: j for j, name in enumerate(headings)}
    if not (missing := [name for name in wanted if name not in places]):
        return [places[name] for name in wanted]
    has_text = any(isinstance(name, str) for name in names)
    if were_default or (not has_text and (were_text or are_default(headings))):
        return None
    listed = ", ".join(map(repr, missing[:10])) + (", ..." if len(missing) > 10 else "")
    raise ValueError(f"X lacks {len(missing)} of the columns seen when fitting: {listed}.")


def are_default(headings: tuple[str, ...]) -> bool:
    """pandas calls columns 0, 1, 2, ... when nobody names them."""
    return all(name == str(j) for j, name in enumerate(headings))
