"""From `bootstrap`, `max_samples`, weights and groups to what each tree draws."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.engines.devices import engine_holding, to_host
from gpuforest.engines.problem import MAX_ROWS, Groups, Sampling
from gpuforest.engines.sampling import group_weights
from gpuforest.inputs import Schema, Table
from gpuforest.model.bags import Bags
from gpuforest.model.forest import Array
from gpuforest.training.copies import find_copies
from gpuforest.training.groups import by_first_row, read_groups
from gpuforest.training.settings import FitRequest, Settings
from gpuforest.training.weights import count_draws, count_once


class Copies(NamedTuple):
    """Which rows are copies of each other. Given to `fit` as `groups`, it replaces the search."""

    of_row: np.ndarray | None  # int32 (n_rows,): a label, or -1 if it has no weight

    def applied_to(self, bags: Bags) -> Bags:
        """Return bags in which copies are drawn together. A tree's size stays about the same."""
        sampling, bags = bags.sampling, bags._replace(copies_sought=True)
        if self.of_row is None:
            return bags
        if bags.keep is not None:
            bags = bags._replace(all_groups=self.of_row)
        if sampling.groups is not None:
            return bags
        of_row = by_first_row(self.of_row if bags.keep is None else self.of_row[bags.keep])
        n_groups = int(of_row.max()) + 1
        n_draws = sampling.n_draws and max(sampling.n_draws * n_groups // sampling.n_rows, 1)
        groups = Groups(of_row, n_groups, n_draws, are_copies=True)
        return bags._replace(sampling=_with_groups(sampling, groups))


def plan_bags(request: FitRequest, n_rows: int, weights: np.ndarray | None, groups: Any) -> Bags:
    """Return how the request's trees draw from rows of these weights and groups."""
    settings, keep = request.settings, None if weights is None or weights.all() else weights > 0
    n_kept = n_rows if keep is None else int(keep.sum())
    own_weights = weights if weights is None or keep is None else weights[keep]
    replace = bool(settings.bootstrap) or settings.max_samples is None
    sampling = Sampling(request.seed, n_kept, None, own_weights, replace=replace)
    sampling = sampling._replace(balance_each_tree=settings.balances_each_tree)
    if groups is None:
        n_draws = _count(settings, n_rows, n_kept, weights, "rows")
        return Bags(request.trees, sampling._replace(n_draws=n_draws), keep)
    numbers = read_groups(groups, n_rows)
    of_row = numbers if keep is None else by_first_row(numbers[keep])
    n_groups = int(of_row.max()) + 1
    means = None if own_weights is None else group_weights(own_weights, of_row)
    n_draws = _count(settings, int(numbers.max()) + 1, n_groups, means, "groups")
    sampling = _with_groups(sampling, Groups(of_row, n_groups, n_draws))
    return Bags(request.trees, sampling, keep, all_groups=None if keep is None else numbers)


def _count(
    settings: Settings, n_all: int, n_kept: int, weights: np.ndarray | None, unit: str
) -> int | None:
    if settings.sampling_strategy is not None:  # `by_class` counts them
        return None
    if settings.bootstrap:
        return count_draws(settings.max_samples, n_all, weights)
    return None if settings.max_samples is None else count_once(settings.max_samples, n_kept, unit)


def seek_copies(rows: Table, schema: Schema, y: Array, keep: np.ndarray | None) -> Copies:
    """Search the kept rows. y is `Targets.values`."""
    y, kept = to_host(y), slice(None) if keep is None else keep
    labels = np.full(len(y), -1, np.int32)
    if keep is not None and not keep.all():
        rows, y = rows.take(np.flatnonzero(keep)), y[keep]
    with engine_holding(rows.X) as home:
        found = find_copies(home, rows, schema, y)
    if found is None:
        return Copies(None)
    labels[kept] = found
    return Copies(labels)


def _with_groups(sampling: Sampling, groups: Groups) -> Sampling:
    if groups.n_draws is None:
        return sampling._replace(groups=groups)
    if groups.n_draws * len(groups.of_row) > MAX_ROWS * groups.n_groups:
        raise ValueError(
            f"{groups.n_draws:,} draws of these groups give a tree more rows than the limit, "
            f"{MAX_ROWS:,}. Lower max_samples."
        )
    return sampling._replace(n_draws=sampling.n_rows, groups=groups)
