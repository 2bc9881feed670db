"""Checking `groups`, and numbering them."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_series, is_pandas_like_series

from gpuforest.engines.devices import to_host
from gpuforest.inputs.objects import factorize
from gpuforest.training.targets import refuse_masked


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return int32 (n_rows,): the groups, numbered in the order in which they first appear."""
    labels = group_labels(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but y has {n_rows} rows. Pass one label per row."
        )
    labels = labels.ravel()
    if labels.dtype.kind in "OT":
        labels = _number_objects(labels.tolist())
    elif (labels != labels).any():
        raise _missing(int((labels != labels).argmax()))
    return by_first_row(labels)


def by_first_row(labels: np.ndarray) -> np.ndarray:
    """Number the labels as they first appear, so that their type and spelling cannot matter."""
    _, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort().astype(np.int32)[numbers]


def group_labels(groups: Any) -> np.ndarray:
    refuse_masked(groups, "groups")
    if isinstance(groups, list | tuple):  # NumPy would spell 1 as "1", and unpack tuples
        return np.fromiter(groups, object, len(groups))
    if is_into_series(groups) and not is_pandas_like_series(groups):
        return nw.from_native(groups, series_only=True).to_numpy()
    return np.asarray(to_host(groups))


def _number_objects(labels: list[Any]) -> np.ndarray:
    try:
        distinct, numbers = factorize(labels)
    except TypeError as error:
        raise ValueError(
            f"groups must hold one label per row, such as a number or a string: {error}."
        ) from error
    for i, label in enumerate(distinct):
        # pandas' NA compares as NA, which is neither true nor false.
        if label is None or not isinstance(same := label == label, bool | np.bool_) or not same:
            raise _missing(int((numbers == i).argmax()))
    return numbers


def _missing(row: int) -> ValueError:
    return ValueError(
        f"groups has no label in row {row}. Give such rows one label if they belong together, "
        "or else a label each."
    )
