"""Finding the category that a value means, when it is spelt or typed another way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

from gpuforest.inputs.objects import spell_times
from gpuforest.inputs.parsing.dates import date_reader, duration_reader, is_date, is_duration
from gpuforest.inputs.parsing.numerals import bare_number
from gpuforest.inputs.values import LabelKind

_INVISIBLE = dict.fromkeys(map(ord, "\x00\u00ad\u200b\ufeff"))
_WHOLE = re.compile(r"(-?)(0*)(\d+)(?:[.,]0)?")
_DURATION = re.compile(r"-?[\d.]+ s")  # as `spell_times` names them
_PLURALS = {"text": "text", "number": "numbers", "time": "times", "duration": "durations"}


def tidy(label: str) -> str:
    """Drop what the eye does not see, and the .0 that a data frame adds to 7."""
    if not label.isascii() or "\x00" in label:
        label = unicodedata.normalize("NFKC", label).translate(_INVISIBLE)
    label = " ".join(label.split())
    return label[:-2] if label.endswith((".0", ",0")) and _WHOLE.fullmatch(label) else label


def caseless(label: str) -> str:
    return tidy(label).casefold()


def _unpadded(label: str) -> str:
    """Spreadsheets and `read_csv` turn the code 007 into 7."""
    text = caseless(label)
    found = text[:1] in "-0" and _WHOLE.fullmatch(text)
    return found[1] + found[3] if found else text


def _as_number(label: str) -> str | None:
    text = bare_number(label.strip(), ".")
    number = float(text)
    if not np.isfinite(number):
        return None
    if number.is_integer():
        return str(int(Decimal(text)))
    with np.errstate(over="ignore"):
        narrow = np.float32(number)
    return repr(float(str(narrow)) if float(narrow) == number else number)  # 0.1 in either width


def _as_time(label: str) -> str | None:
    if not is_date(label := label.strip()):
        return None
    read = date_reader([label], (1969, 2068))
    meanings = {spell_times(read(order).exact(), "time")[0] for order in ("dmy", "mdy")} - {None}
    return meanings.pop() if len(meanings) == 1 else None


def _as_duration(label: str) -> str | None:
    if is_duration(label := label.strip()):
        return spell_times(duration_reader([label])("").exact(), "duration")[0]
    return label if _DURATION.fullmatch(label) else None


_Key = Callable[[str], str | None]
_VALUE_KEYS: dict[str, _Key] = {"number": _as_number, "time": _as_time, "duration": _as_duration}


@dataclass
class Finder:
    """Looks up the labels that are no category as they stand."""

    labels: Collection[str] = field(repr=False)
    kind: LabelKind = "text"  # what the training values were
    # Each is made at its first use, so that a call costs no time in proportion to the categories.
    _indexes: dict[_Key, dict[Any, str | None]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return Finder, (self.labels, self.kind)

    def find(self, labels: Sequence[str], kind: LabelKind) -> list[str | None]:
        """Return the one category that each label can mean, or None."""
        typed = self.kind if kind == "text" else kind
        if typed != "text":
            index = self._index(_VALUE_KEYS[typed])
            return list(map(index.get, map(_VALUE_KEYS[typed], labels)))
        loosest = self._index(_unpadded)
        keys = map(_unpadded, labels)
        return [
            loosest[key] or self._among_rivals(label) if key in loosest else None
            for label, key in zip(labels, keys, strict=True)
        ]

    def check_kind(self, labels: Sequence[str], kind: LabelKind) -> None:
        """Refuse values that no category could ever be. A new category is no such value."""
        if kind == self.kind or not labels:
            return
        if kind == "text":
            can_match = any(map(_VALUE_KEYS[self.kind], labels))
        else:
            can_match = bool(self._index(_VALUE_KEYS[kind]))
        if not can_match:
            raise ValueError(
                f"It holds {_PLURALS[kind]}, such as {labels[0]!r}, but its categories were "
                f"{_PLURALS[self.kind]} when fitting, such as {next(iter(self.labels))!r}. Pass "
                "the values as the training table had them."
            )

    def _among_rivals(self, label: str) -> str | None:
        return self._index(tidy).get(tidy(label)) or self._index(caseless).get(caseless(label))

    def _index(self, key: _Key) -> dict[Any, str | None]:
        """Return each key's category, or None where several have that key."""
        if key not in self._indexes:
            keys = list(map(key, self.labels))
            index: dict[Any, str | None] = dict(zip(keys, self.labels, strict=True))
            if len(index) < len(keys):
                index |= {one: None for one, count in Counter(keys).items() if count > 1}
            index.pop(None, None)
            self._indexes[key] = index
        return self._indexes[key]
