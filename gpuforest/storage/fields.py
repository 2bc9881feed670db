"""Reading the parts of a document that nobody vouches for, and writing its integers small."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuforest.storage import ModelFileError, require
from gpuforest.storage.container import FilePath, read_document

LARGEST = float(np.finfo(np.float64).max)
SMALLEST = float(np.finfo(np.float64).smallest_subnormal)


class Fields:
    """One JSON object. Each method returns a member, or raises a ModelFileError that names it."""

    def __init__(self, members: Any, name: str = "") -> None:
        require(type(members) is dict, f"{name or 'its document'} is not an object")
        self._members, self._prefix = members, f"{name}." if name else ""

    def has(self, key: str) -> bool:
        return self._members.get(key) is not None

    def check(self, holds: Any, key: str, fault: str) -> None:
        require(holds, f"{self._prefix}{key} {fault}")

    def get(self, key: str, kind: type) -> Any:
        self.check(type(self._members.get(key)) is kind, key, "is missing or of the wrong type")
        return self._members[key]

    def part(self, key: str) -> "Fields":
        return Fields(self._members.get(key), self._prefix + key)

    def parts(self, key: str) -> list["Fields"]:
        items = self.get(key, list)
        return [Fields(item, f"{self._prefix}{key}[{i}]") for i, item in enumerate(items)]

    def number(self, key: str, kind: type, low: float, high: float) -> Any:
        self.check(low <= self.get(key, kind) <= high, key, "is out of range")
        return self._members[key]

    def is_set(self, key: str, default: bool = False) -> bool:
        return self.get(key, bool) if self.has(key) else default

    def choice(self, key: str, choices: Any) -> Any:
        self.check(self.get(key, str) in choices, key, f"is none of {', '.join(choices)}")
        return self._members[key]

    def texts(self, key: str) -> list[str]:
        self.check(set(map(type, self.get(key, list))) <= {str}, key, "is not all text")
        return self._members[key]

    def integers(self, key: str, shape: tuple[int | None, ...], low: int, high: int) -> np.ndarray:
        return self._array(key, "iu", shape, low, high)

    def reals(self, key: str, shape: tuple[int | None, ...], low: float, high: float) -> np.ndarray:
        """Whole numbers may be stored as integers."""
        return self._array(key, "iuf", shape, low, high)

    def flags(self, key: str, length: int) -> np.ndarray:
        bits = self.integers(key, (-(-length // 8),), 0, 255).astype(np.uint8, copy=False)
        return np.unpackbits(bits, count=length, bitorder="little").view(np.bool_)

    def _array(
        self, key: str, kinds: str, shape: tuple[int | None, ...], low: float, high: float
    ) -> np.ndarray:
        """Return it as stored. None in `shape` is any length. NaN is in no range."""
        array = self.get(key, np.ndarray)
        self.check(array.dtype.kind in kinds, key, "is of the wrong type")
        lengths = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(n in (None, found) for n, found in lengths)
        self.check(fits, key, "has the wrong shape")
        inside = not array.size or (low <= array.min().item() and array.max().item() <= high)
        self.check(inside, key, "is out of range")
        return array


@contextmanager
def reading(source: FilePath | bytes, given: Sequence[Any] = ()) -> Iterator[Fields]:
    """Yield `read_document`. Any fault that the block finds in it becomes a ModelFileError."""
    name = "The pickled model" if isinstance(source, bytes) else os.fspath(source)
    try:
        yield Fields(read_document(source, given))
    except ModelFileError as error:
        raise ModelFileError(f"{name} {error}") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{name} is damaged: its document is malformed ({error}).") from error


def narrowed(array: np.ndarray) -> np.ndarray:
    """Return numbers that are not negative in the smallest unsigned type, if they are whole."""
    largest = array.max(initial=0)
    if not largest < 2**32:
        return array
    whole = array.astype(np.min_scalar_type(int(largest)))
    return whole if array.dtype.kind != "f" or np.array_equal(whole, array) else array


def packed(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little")


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Return int64 (len(sizes) + 1,): where each run of these sizes begins."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=start[1:])
    return start


def rises_in_runs(values: np.ndarray, start: np.ndarray, rises: Any = np.greater) -> bool:
    """Whether values rise within each run. No run may be empty."""
    holds = rises(values[1:], values[:-1])
    holds[start[1:-1] - 1] = True
    return bool(holds.all())
