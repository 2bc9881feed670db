"""Sample weights, class weights and the size of a bootstrap, as scikit-learn defines them."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.problem import MAX_ROWS, WEIGHT_RANGE
from gpuforest.runtime.caller import warn_caller
from gpuforest.training.targets import Answers, refuse_masked

ClassWeight = str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None


def read_weights(
    sample_weight: Any, class_weight: ClassWeight, labels: Answers
) -> np.ndarray | None:
    """Return float64 (n_rows,): sample weight times class weight, or None if all are 1.

    Any string as `class_weight` balances the classes.
    """
    weights = None
    if sample_weight is not None:
        weights = read_sample_weight(sample_weight, len(labels.targets.values))
    if class_weight is not None:
        numbers = to_host(labels.targets.values)
        if isinstance(class_weight, str):
            per_class = balanced(numbers, labels.targets.n_classes, weights)
        else:
            per_class = as_given(class_weight, labels.classes)
        factors = per_class[numbers].prod(axis=1)
        weights = factors if weights is None else weights * factors
        _check_range(weights, "class_weight")
    return None if weights is None or (weights == 1).all() else weights


def count_once(max_samples: float, n_units: int, unit: str) -> int:
    """Return the size of a sample without replacement, of so many rows or groups."""
    is_count = isinstance(max_samples, Integral)
    if max_samples > (n_units if is_count else 1):
        raise ValueError(
            f"{max_samples=} asks for more than the {n_units} {unit} that have weight, and "
            "bootstrap=False draws each once at most. Lower it, or pass bootstrap=True."
        )
    return int(max_samples) if is_count else max(int(max_samples * n_units), 1)


def count_draws(max_samples: float | None, n_rows: int, weights: np.ndarray | None) -> int:
    """Return the size of a bootstrap. A fraction is one of the total weight."""
    if max_samples is None:
        return n_rows
    if isinstance(max_samples, Integral):
        n_draws = int(max_samples)
    else:
        total = n_rows if weights is None else weights.sum()
        n_draws = max(int(min(max_samples * total, MAX_ROWS + 1)), 1)
        if n_draws < max(10, n_rows ** (1 / 3)):
            warn_caller(
                f"Using the fractional value {max_samples=} of a total weight of {total:g} "
                f"results in a low number ({n_draws}) of bootstrap samples. "
                "Pass max_samples as an integer instead."
            )
    if n_draws > MAX_ROWS:
        raise ValueError(
            f"{max_samples=} asks for more draws per tree than the limit, {MAX_ROWS:,}."
        )
    return n_draws


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = read_reals(sample_weight, "sample_weight", n_rows)
    _check_range(weights, "sample_weight")
    return weights


def read_reals(values: Any, name: str, n_rows: int, advice: str = "") -> np.ndarray:
    """Return float64 (n_rows,) on the host, from one number for each row or one for all."""
    refuse_masked(values, name)
    try:
        given = np.asarray(to_host(values))
        if given.dtype.kind in "cmM":
            raise TypeError(f"it holds {given.dtype}")
        reals = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.{advice}") from error
    if reals.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {reals.shape}, but there are {n_rows} rows.")
    return reals if reals.ndim else np.full(n_rows, reals)


def _check_range(weights: np.ndarray, name: str) -> None:
    low, high = WEIGHT_RANGE
    is_valid = (weights == 0) | ((weights >= low) & (weights <= high))
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(
            f"{name} gives row {row} a weight of {weights[row]:g}. A weight cannot be negative: "
            f"it must be 0, or from {low:g} to {high:g}."
        )
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero. At least one must be positive.")


def balanced(
    numbers: np.ndarray, n_classes: tuple[int, ...], weights: np.ndarray | None
) -> np.ndarray:
    per_class = np.zeros(sum(n_classes))
    for column, n in zip(numbers.T, n_classes, strict=True):
        totals = np.bincount(column, weights)
        present = np.flatnonzero(totals)
        per_class[present] = totals.sum() / (n * totals[present])
    return per_class


def as_given(class_weight: Any, classes: list[np.ndarray]) -> np.ndarray:
    given = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(given) != len(classes) or not all(isinstance(one, Mapping) for one in given):
        raise ValueError(f"class_weight must hold one dict per output, and y has {len(classes)}.")
    per_class = []
    for weight_of, found in zip(given, classes, strict=True):
        labels = found.tolist()
        # A class may be absent from one fold of a split, so a spare key alone is no mistake.
        unweighted = [label for label in labels if label not in weight_of]
        if unweighted and weight_of.keys() - set(labels):
            raise ValueError(
                f"The classes, {unweighted}, are not in class_weight, whose keys are "
                f"{list(weight_of)}."
            )
        per_class += [weight_of.get(label, 1.0) for label in labels]
    try:
        return np.fromiter(per_class, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"class_weight must give each class a number: {error}") from error
