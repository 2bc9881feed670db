"""Reading and checking the arguments of an honest forest's `fit`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines import devices
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import MAX_TARGET
from gpuforest.engines.sampling import drawn_units
from gpuforest.inputs import Schema, Table
from gpuforest.model.bags import Bags
from gpuforest.model.honest.fitted import Scale
from gpuforest.training.causal.filling import Samples
from gpuforest.training.drawing import plan_bags, seek_copies
from gpuforest.training.plan import read_table
from gpuforest.training.same_rows import fingerprint
from gpuforest.training.settings import FitRequest, Settings
from gpuforest.training.targets import as_columns, read_numbers
from gpuforest.training.weights import read_reals, read_sample_weight

# What a causal forest first predicts from X: the means of y and of the treatment, and its variance.
OUTCOME, PROPENSITY, SPREAD = "outcome", "propensity", "spread"
# The model keeps what it needs of y, so its fingerprint is of X alone.
NO_TARGETS = np.zeros((1, 1))
_ROUNDS = 3  # in which the outcome is learnt
_FEWEST_UNITS = 4  # a half of which splits and fills
_MOST_EFFECT = 1e150


@dataclass(kw_only=True)
class HonestSettings(Settings):
    honesty_fraction: float
    min_split_share: float

    @property
    def out_of_bag_use(self) -> str:
        return "An honest forest"


class Treatment(NamedTuple):
    values: np.ndarray  # reduced to the range from 0 to 1
    scale: Scale
    is_binary: bool


class Study(NamedTuple):
    """A fit that has passed every check. Its vectors are float64 (n_rows,), on the host."""

    request: FitRequest
    rows: Table
    schema: Schema
    bags: Bags
    y: np.ndarray  # reduced
    y_scale: Scale
    treatment: Treatment | None
    given: dict[str, np.ndarray]  # reduced: those of OUTCOME and PROPENSITY that the caller knew

    @property
    def settings(self) -> HonestSettings:
        assert isinstance(self.request.settings, HonestSettings)
        return self.request.settings

    @property
    def rounds(self) -> list[str]:
        """What each forest before the last one learns."""
        if self.treatment is None:
            return []
        needed = [PROPENSITY] + [SPREAD] * (not self.treatment.is_binary) + [OUTCOME] * _ROUNDS
        return [name for name in needed if name not in self.given]

    def kept(self, values: np.ndarray) -> np.ndarray:
        """Return the values, with 0 in the rows of no weight."""
        return values if self.bags.keep is None else np.where(self.bags.keep, values, 0.0)

    @property
    def samples(self) -> Samples:
        bags = self.bags
        n_units, wanted = drawn_units(bags.sampling).n_rows, self.settings.max_samples
        n_whole = max(int(wanted if isinstance(wanted, Integral) else (wanted or 0) * n_units), 2)
        n_splitting = min(max(round(self.settings.honesty_fraction * n_whole), 1), n_whole - 1)
        return Samples(with_draws(bags, n_splitting), with_draws(bags, n_whole))


def with_draws(bags: Bags, n_draws: int) -> Bags:
    """Return bags that draw so many rows, or groups if they have any."""
    sampling = bags.sampling
    if sampling.groups is None:
        return bags._replace(sampling=sampling._replace(n_draws=n_draws))
    groups = sampling.groups._replace(n_draws=n_draws)
    return bags._replace(sampling=sampling._replace(groups=groups))


def read_study(
    request: FitRequest, X: Any, y: Any, sample_weight: Any, groups: Any, *causal: Any
) -> Study:
    """causal: nothing, or the treatment, the propensity and the expected outcome."""
    outcomes = _read_outcomes(y)
    n_rows = len(outcomes)
    weights = None if sample_weight is None else read_sample_weight(sample_weight, n_rows)
    bags = _plan_halves(request, n_rows, weights, groups)
    _check_size(request.settings, bags)
    kept = slice(None) if bags.keep is None else bags.keep
    y_scale = _scale_about_median(outcomes[kept])
    treatment, given = None, {}
    if causal:
        treatment = _read_treatment(causal[0], n_rows, kept, y_scale)
        if causal[1] is not None:
            given[PROPENSITY] = _read_propensity(causal[1], treatment)
        if causal[2] is not None:
            given[OUTCOME] = y_scale.reduce(_read_known(causal[2], "expected_outcome", n_rows))
    rows, schema = read_table(request, X, bags)
    if groups is None:
        both = [outcomes] if treatment is None else [outcomes, treatment.values]
        bags = seek_copies(rows, schema, np.column_stack(both), bags.keep).applied_to(bags)
        _check_size(request.settings, bags)
    bags = bags._replace(fingerprint=fingerprint(rows, NO_TARGETS))
    return Study(request, rows, schema, bags, y_scale.reduce(outcomes), y_scale, treatment, given)


def _plan_halves(request: FitRequest, n_rows: int, weights: np.ndarray | None, groups: Any) -> Bags:
    if weights is not None and weights.min() == weights.max():
        weights = None
    halves = Settings(criterion="", max_features=None, bootstrap=False, max_samples=0.5)
    bags = plan_bags(request._replace(settings=halves), n_rows, weights, groups)
    return bags._replace(sampling=bags.sampling._replace(in_halves=True))


def _check_size(settings: Settings, bags: Bags) -> None:
    n_units, groups = drawn_units(bags.sampling).n_rows, bags.sampling.groups
    unit = "sample" if groups is None else "distinct sample" if groups.are_copies else "group"
    if n_units < _FEWEST_UNITS:
        raise ValueError(
            f"An honest tree splits and fills within one half of the {unit}s, so it needs at "
            f"least {_FEWEST_UNITS} with weight. Got {n_units} {unit}(s)."
        )
    if isinstance(settings.max_samples, Integral) and settings.max_samples > n_units // 2:
        raise ValueError(
            f"max_samples={settings.max_samples} is more than half of the {n_units} {unit}s that "
            "have weight, and an honest tree draws from one half. Lower it."
        )


def _read_outcomes(y: Any) -> np.ndarray:
    with devices.engine_holding(y) as home:
        columns = as_columns(y, home)
        if columns.shape[1] > 1:
            raise ValueError(
                f"An honest forest has one output, and y has {columns.shape[1]}. "
                "Fit one forest for each."
            )
        return home.to_host(read_numbers(columns, VARIANCE, home).targets.values)[:, 0]


def _read_known(values: Any, name: str, n_rows: int, advice: str = "") -> np.ndarray:
    vector = read_reals(values, name, n_rows, advice)
    if not (is_valid := np.abs(vector) <= MAX_TARGET).all():
        raise ValueError(
            f"{name} is {vector[is_valid.argmin()]:g} in row {is_valid.argmin()}. It must be "
            f"finite and at most {MAX_TARGET:g} in size; drop or correct the row."
        )
    return vector


def _scale_about_median(values: np.ndarray) -> Scale:
    median = float(np.median(values))
    return Scale(median, float(np.ldexp(1.0, np.frexp(np.abs(values - median).max())[1])))


def _read_treatment(given: Any, n_rows: int, kept: Any, y_scale: Scale) -> Treatment:
    advice = " If it holds labels, compare it with that of the treated, as in arm == 'drug'."
    values = _read_known(given, "treatment", n_rows, advice)
    low, high = float(values[kept].min()), float(values[kept].max())
    if low == high:
        raise ValueError(
            f"treatment is {low:g} in every sample that has weight. An effect needs samples that "
            "were treated differently."
        )
    if not 1 / _MOST_EFFECT**2 < y_scale.unit / (high - low) < _MOST_EFFECT**2:
        raise ValueError("y and treatment differ so much in size that effects would overflow.")
    scale = Scale(low, high - low)
    return Treatment(scale.reduce(values), scale, bool(np.isin(values[kept], (low, high)).all()))


def _read_propensity(given: Any, treatment: Treatment) -> np.ndarray:
    values = _read_known(given, "propensity", len(treatment.values))
    reduced, (low, span) = treatment.scale.reduce(values), treatment.scale
    if treatment.is_binary and (is_outside := (reduced < 0) | (reduced > 1)).any():
        raise ValueError(
            f"propensity is {values[is_outside.argmax()]:g} in row {is_outside.argmax()}. It is "
            f"the expected treatment, so it must lie from {low:g} to {low + span:g}."
        )
    return reduced
