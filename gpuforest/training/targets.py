"""Checking y and numbering its classes, on the host or the GPU that holds it."""

from collections.abc import Sequence
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from gpuforest.engines.foreign import readable
from gpuforest.engines.interface import Engine
from gpuforest.engines.objectives import Objective
from gpuforest.engines.problem import (
    MAX_CLASSES,
    MAX_OUTPUTS,
    MAX_ROWS,
    MAX_TARGET,
    Targets,
)
from gpuforest.model.forest import Array
from gpuforest.runtime.caller import warn_caller

TABLE_SPAN = 2**20  # whole-number labels no further apart than this are found without a sort


class Answers(NamedTuple):
    targets: Targets
    classes: list[np.ndarray]  # per output, ascending, on the host; empty in regression


def as_columns(y: Any, home: Engine) -> Array:
    """Return y as (n_rows, n_outputs), on the engine `home`, which already holds it."""
    if y is None:
        raise ValueError("A forest requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    y = _as_host_array(y) if home.xp is np else home.adopt(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y holds complex numbers.")
    if y.ndim not in (1, 2) or y.size == 0:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {y.shape}.")
    if len(y) > MAX_ROWS:
        raise ValueError(f"y has {len(y):,} rows, and the limit is {MAX_ROWS:,}.")
    if y.ndim == 1:
        return y[:, None]
    if y.shape[1] > MAX_OUTPUTS:
        raise ValueError(f"y has {y.shape[1]:,} outputs, and the limit is {MAX_OUTPUTS:,}.")
    if y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn_caller(message, DataConversionWarning)
    return y


def read_answers(
    y: Array, objective: Objective, home: Engine, known: Sequence[np.ndarray] = ()
) -> Answers:
    """Return the targets that the objective takes, from the result of `as_columns`."""
    if objective.has_classes:
        return read_classes(y, home, known)
    return read_numbers(y, objective, home)


def read_numbers(y: Array, objective: Objective, home: Engine) -> Answers:
    """Return a regressor's targets."""
    if y.dtype.kind in "mM":
        raise ValueError(f"y holds {y.dtype} values. Convert them to numbers, such as seconds.")
    try:
        values = home.xp.ascontiguousarray(y, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"A regressor needs a number in every row of y: {error}") from error
    low, high = float(values.min()), float(values.max())
    if not -MAX_TARGET <= low <= high <= MAX_TARGET:
        host = home.to_host(values)
        advice = f"Targets must be finite and at most {MAX_TARGET:g} in size"
        _refuse_value(host, ~(np.abs(host) <= MAX_TARGET), advice)
    objective.check_range(low, high)
    return Answers(Targets(values, ()), [])


def read_classes(y: Array, home: Engine, known: Sequence[np.ndarray] = ()) -> Answers:
    """Return a classifier's targets. A warm start numbers them by the `known` classes."""
    classes: list[np.ndarray] = []
    columns = []
    n_before = 0
    for output in range(y.shape[1]):
        found, numbers = _number_labels(y[:, output], home)
        if known:
            numbers = home.adopt(_positions(found, known[output]))[numbers]
            found = known[output]
        classes.append(found)
        columns.append(numbers + np.int32(n_before) if n_before else numbers)
        n_before += len(found)
    if n_before > MAX_CLASSES:
        raise ValueError(
            f"y has {n_before:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If y is a quantity, use a regressor."
        )
    values = home.xp.stack(columns, axis=1) if len(columns) > 1 else columns[0][:, None]
    return Answers(Targets(values, tuple(map(len, classes))), classes)


def look_up(classes: Sequence[Array], numbers: Sequence[Array], xp: ModuleType) -> Array:
    """Return labels, (n_rows,) or (n_rows, n_outputs), given each output's class numbers."""
    labels = [names[chosen] for names, chosen in zip(classes, numbers, strict=True)]
    return labels[0] if len(labels) == 1 else xp.stack(labels, axis=1)


def find_hits(y: Any, predicted: np.ndarray, home: Engine) -> np.ndarray:
    """Return the rows in which every output is right. `home` is the host's engine."""
    true, n_rows = _as_host_array(y.toarray() if issparse(y) else y), len(predicted)
    if true.shape[:1] != (n_rows,) or true.size != predicted.size:
        raise ValueError(f"y has shape {true.shape}, but the predictions have {predicted.shape}.")
    hits = np.ones(n_rows, bool)
    for one, other in zip(true.reshape(n_rows, -1).T, predicted.reshape(n_rows, -1).T, strict=True):
        label = _number_labels(one, home)[0][0]  # refuses what `fit` would
        if any(isinstance(label, text) != isinstance(other[0], text) for text in (str, bytes)):
            raise ValueError(f"y holds labels such as {label!r}, but the forest {other[0]!r}.")
        hits &= one == other
    return hits


def refuse_masked(values: Any, name: str) -> None:
    """NumPy would drop the mask, and read whatever lies under it."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(f"{name} is masked in row {row}. Drop or correct the row.")


def _as_host_array(y: Any) -> np.ndarray:
    refuse_masked(y, "y")
    array = np.asarray(readable(y))
    if isinstance(y, list | tuple) and array.dtype.kind == "U":
        objects = np.array(y, dtype=object)
        if not all(isinstance(item, str) for item in objects.flat):
            return objects  # NumPy would spell a missing label as "nan"
    if isinstance(y, list | tuple) and array.dtype.kind == "f" and (abs(array) >= 2**53).any():
        return np.array(y, dtype=object)  # NumPy may have rounded integers
    return array


def _number_labels(labels: Array, home: Engine) -> tuple[np.ndarray, Array]:
    """Return the classes of one output, and each row's int32 position among them."""
    if labels.dtype.kind == "O" or hasattr(labels.dtype, "na_object"):
        return _number_objects(labels, home)
    if labels.dtype.kind in "biuf":
        if labels.dtype.kind == "f":
            _check_whole(labels, home)
        low, high = int(labels.min()), int(labels.max())
        if high - low < TABLE_SPAN and max(-low, high) < 2**31:
            return _number_by_table(labels, low, high, home)
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise ValueError(
            f"y holds NaT in row {np.isnat(labels).argmax()}. Every row needs a class."
        )
    found = home.xp.unique(labels)
    return home.to_host(found), home.xp.searchsorted(found, labels).astype(np.int32)


def _number_by_table(labels: Array, low: int, high: int, home: Engine) -> tuple[np.ndarray, Array]:
    offsets = labels.astype(np.int32)
    if low:
        offsets -= np.int32(low)
    seen = home.xp.zeros(high - low + 1, np.bool_)
    seen[offsets] = True
    seen = home.to_host(seen)
    if not seen.all():
        offsets = home.adopt(np.cumsum(seen, dtype=np.int32) - 1)[offsets]
    return (np.flatnonzero(seen) + low).astype(labels.dtype), offsets


def _number_objects(labels: np.ndarray, home: Engine) -> tuple[np.ndarray, np.ndarray]:
    items = labels.tolist()
    types = set(map(type, items))
    if all(issubclass(kind, str) for kind in types):
        # Hashing is many times faster than sorting Python objects.
        number = {item: i for i, item in enumerate(sorted(set(items)))}
        numbers = np.fromiter(map(number.__getitem__, items), np.int32, len(items))
        return np.array(list(number), dtype=object), numbers
    typed = np.array(items) if all(issubclass(kind, Real | np.bool_) for kind in types) else labels
    if typed.dtype.kind not in "biuf":
        kinds = ", ".join(sorted(kind.__name__ for kind in types))
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Labels must be all strings or all whole "
            "numbers, with none missing."
        )
    if typed.dtype.kind == "f" and np.isfinite(typed).all() and typed.tolist() != items:
        raise ValueError("No one 64-bit type holds all the labels in y. Pass them as strings.")
    return _number_labels(typed, home)


def _check_whole(labels: Array, home: Engine) -> None:
    with np.errstate(invalid="ignore"):
        if not (labels - home.xp.floor(labels)).any():  # NaN for NaN and for infinity
            return
    host = home.to_host(labels)
    if not np.isfinite(host).all():
        _refuse_value(host, ~np.isfinite(host), "Every row needs a class")
    raise ValueError(
        "Unknown label type: continuous. y holds fractions, and a classifier needs classes. "
        "To predict numbers, use a regressor."
    )


def _positions(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    position = {label: i for i, label in enumerate(known.tolist())}
    try:
        return np.array([position[label] for label in found.tolist()], np.int32)
    except KeyError as label:
        raise ValueError(
            f"y holds the class {label}, which the earlier trees never saw. "
            "Fit with warm_start=False."
        ) from None


def _refuse_value(y: np.ndarray, is_bad: np.ndarray, advice: str) -> NoReturn:
    where = tuple(np.argwhere(is_bad)[0])
    value = y[where]
    name = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    raise ValueError(
        f"Input y contains {name} in row {where[0]}. {advice}; drop or correct the row."
    )
