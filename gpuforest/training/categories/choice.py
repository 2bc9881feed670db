"""Which orders the trees of a fit may use for each column of many categories."""

from collections.abc import Callable, Mapping

import numpy as np

from gpuforest.engines.interface import Engine
from gpuforest.engines.orders import TOP_PLACE
from gpuforest.engines.problem import (
    FEW_LEVELS,
    MAX_LEVELS,
    Codes,
    Order,
    Ordering,
    Rule,
    Sampling,
    Targets,
)
from gpuforest.engines.ranked import with_ordering
from gpuforest.engines.sparse.codes import column_of
from gpuforest.model.forest import Array, Forest
from gpuforest.runtime.progress import silent
from gpuforest.training.categories.evidence import has_effect, leftovers, score_targets

_THINNESS = 128  # see Order
_PARTS_OF_COPIES = 3  # each of which draws a fold
_NEVER = 2**31 - 1  # a thinness that no node of a trial tree passes
_TRIAL_TREES, _TRIAL_DRAWS, _TRIAL_SPLIT = 4, 2**15, 16


def with_orders(
    engine: Engine,
    codes: Codes,
    targets: Targets,
    rule: Rule,
    sampling: Sampling,
    find_leaves: Callable[[Forest], Array],
) -> Codes:
    """Return the codes, with an Ordering if any column has too many categories to search sets.

    `find_leaves` is `Engine.apply` for all trees of a forest, and the rows of the codes.
    """
    many = np.flatnonzero(codes.n_levels > (MAX_LEVELS if rule.multiway else FEW_LEVELS)).tolist()
    if not many:
        return codes
    guides = rule.objective.guides(targets.values)
    scores, tested = score_targets(targets._replace(values=guides), engine)
    numbers, has_classes = row_numbers(sampling, engine), rule.objective.has_classes
    n_places = max(TOP_PLACE, _mask(int(codes.n_levels.max())))

    def ordered(quiet: Mapping[int, int]) -> Codes:
        orders, choices = _choose_orders(codes.n_levels, many, quiet)
        by_mean = [column_of(engine, codes, j) for j in many if j not in quiet]
        ordering = Ordering(orders, *choices, sampling.seed, by_mean, scores, has_classes, numbers)
        return with_ordering(engine, codes, ordering, n_places)

    def without_effect(columns: list[int], all_scores: list[Array]) -> list[int]:
        return [
            j for j in columns if not has_effect(column_of(engine, codes, j), all_scores, engine)
        ]

    quiet = without_effect(many, tested)
    if len(quiet) in (0, len(codes.n_levels)):
        return ordered(dict.fromkeys(quiet, 0))
    # Other columns can drown an effect, as age does that of the child in a study of growth.
    trial = _grow_trial(engine, ordered(dict.fromkeys(quiet, _NEVER)), targets, rule, sampling)
    left = list(leftovers(tested, find_leaves(trial), engine))
    # A column that matters only together with another shows in the size of what is left.
    noise = without_effect(quiet, [*left, *map(abs, left)])
    return ordered(dict.fromkeys(quiet, 0) | dict.fromkeys(noise, _THINNESS))


def row_numbers(sampling: Sampling, engine: Engine) -> Array:
    """Return `Ordering.row_numbers`. A group's rows share a fold, as they share their draws."""
    groups = sampling.groups
    if groups is None:
        return engine.xp.arange(sampling.n_rows, dtype=np.uint32)
    numbers = groups.of_row.astype(np.uint32)
    if groups.are_copies:
        # In one fold, copies are seldom found again when a new row is one more of them. In all
        # folds, they place each other, and the tree trusts rare categories too much.
        turns = np.arange(len(numbers), dtype=np.uint32) % _PARTS_OF_COPIES
        numbers[np.argsort(numbers, kind="stable")] += turns * np.uint32(groups.n_groups)
    return engine.adopt(numbers)


def _grow_trial(
    engine: Engine, codes: Codes, targets: Targets, rule: Rule, sampling: Sampling
) -> Forest:
    rule = rule._replace(min_samples_split=max(rule.min_samples_split, _TRIAL_SPLIT), trimming=None)
    sampling = Sampling(sampling.seed, sampling.n_rows, min(sampling.n_rows, _TRIAL_DRAWS))
    return engine.grow(codes, targets, rule, sampling, range(_TRIAL_TREES), silent)


def _choose_orders(
    n_levels: np.ndarray, many: list[int], quiet: Mapping[int, int]
) -> tuple[tuple[Order, ...], tuple[np.ndarray, np.ndarray]]:
    """Return the orders, and each column's choices.

    quiet: the thinness of each column whose categories have not been seen to differ in mean.
    """
    orders: list[Order] = []
    choices, n_places = [[j] for j in range(len(n_levels))], 0
    for j in many:
        n_codes, first = int(n_levels[j]) + 1, len(n_levels) + len(orders)
        by_label = Order(j, n_codes, mask=_mask(n_codes - 1))
        if j in quiet:
            orders.append(by_label._replace(by_chance=True, thinness=quiet[j]))
            choices[j] = [first]
            continue
        by_mean = Order(j, n_codes, first_place=n_places)
        orders += [by_mean, by_label._replace(by_chance=True), by_label]
        choices[j] = [first, first, first + 1, first + 2]
        n_places += n_codes
    starts = np.cumsum([0, *map(len, choices)], dtype=np.int32)
    return tuple(orders), (starts, np.concatenate(choices, dtype=np.int32))


def _mask(highest_code: int) -> int:
    return 2 ** highest_code.bit_length() - 1
