"""Parameters, classes and scores as JSON that keeps their Python types."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.runtime.caller import warn_caller
from gpuforest.storage import require
from gpuforest.storage.container import ARRAY_TYPE, Given
from gpuforest.storage.fields import Fields

_MT_WORDS = 624  # in the state of a RandomState
_LISTED_KINDS = {"U": "texts", "T": "texts", "O": "objects"}  # of arrays that JSON holds


def describe_value(value: Any) -> Any:
    """Return the value as part of a document, or raise a TypeError."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, list | range):
        return list(map(describe_value, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(describe_value, value))}
    if isinstance(value, dict):
        return {"dict": [list(map(describe_value, pair)) for pair in value.items()]}
    if isinstance(value, np.random.RandomState):
        return _describe_generator(value)
    if hasattr(value, "__array__") and hasattr(value, "__len__"):
        return _describe_array(np.asarray(value))
    raise TypeError(f"a model file cannot hold a {type(value).__name__}")


def describe_named(values: dict[str, Any]) -> dict[str, Any]:
    """Describe each value. One that cannot be saved is left out, with a warning."""
    described = {}
    for name, value in values.items():
        try:
            described[name] = describe_value(value)
        except TypeError as error:
            warn_caller(f"The model is saved without its {name}: {error}.")
    return described


def read_value(item: Any) -> Any:
    match item:
        case np.ndarray():
            return item.astype(item.dtype.newbyteorder("="))
        case Given():
            return item.value
        case list():
            return list(map(read_value, item))
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(map(read_value, items))
        case {"dict": list(pairs)}:
            return dict(map(read_value, pairs))
        case {"texts": _}:
            return np.array(Fields(item).texts("texts"), str)
        case {"objects": list(items)}:
            return np.fromiter(map(read_value, items), object, len(items))
        case {"mt19937": _}:
            return _read_generator(Fields(item, "random_state"))
    require(not isinstance(item, dict), "a value is of an unknown kind")
    return item


def read_named(fields: Fields, key: str) -> dict[str, Any]:
    return {name: read_value(item) for name, item in fields.get(key, dict).items()}


def _describe_array(array: np.ndarray) -> Any:
    if array.dtype.kind in _LISTED_KINDS and array.ndim == 1:
        return {_LISTED_KINDS[array.dtype.kind]: describe_value(array.tolist())}
    if array.dtype == np.longdouble:  # its bytes differ between machines
        return array.astype(np.float64)
    if not ARRAY_TYPE.fullmatch(array.dtype.newbyteorder("<").str):
        raise TypeError(f"a model file cannot hold an array of {array.dtype}")
    return array


def _describe_generator(generator: np.random.RandomState) -> dict[str, Any]:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise TypeError(f"a model file cannot hold a {state['bit_generator']} generator")
    return {"mt19937": state["state"]["key"], "position": int(state["state"]["pos"])}


def _read_generator(fields: Fields) -> np.random.RandomState:
    key = fields.integers("mt19937", (_MT_WORDS,), 0, 2**32 - 1).astype(np.uint32)
    fields.check(key[1:].any(), "mt19937", "is all zeros")  # which would draw nothing else
    generator = np.random.RandomState(0)
    # NumPy reads at this position without a check.
    generator.set_state(("MT19937", key, fields.number("position", int, 0, _MT_WORDS), 0, 0.0))
    return generator
