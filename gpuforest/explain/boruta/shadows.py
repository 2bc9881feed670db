"""Forests on some columns and their shadows, which are shuffled copies of the ranked table."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuforest.engines.devices import count_threads, named_gpu
from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Engine
from gpuforest.engines.problem import Codes, Groups
from gpuforest.engines.ranked import listed, take_columns
from gpuforest.engines.sparse.codes import with_every_cell
from gpuforest.explain.boruta.gains import gain_shares
from gpuforest.inputs import Table
from gpuforest.model.forest import Array
from gpuforest.runtime.threads import spans
from gpuforest.training.drawing import seek_copies
from gpuforest.training.growing import RankedTable, rank_table
from gpuforest.training.plan import Plan
from gpuforest.training.rule import make_rule, monotonic_signs
from gpuforest.training.run import run_plan
from gpuforest.training.settings import Settings

_HOST_SLAB, _DEVICE_SLAB = 2**20, 2**24  # cells shuffled at once, unless a column has more


class _RankedRows(Table):
    """The values that some codes stand for. Few forests read them, so they are made on demand."""

    def __init__(self, engine: Engine, codes: Codes) -> None:
        self._engine, self._codes = engine, codes
        self.shape, self.device = (len(codes.codes), len(codes.n_levels)), named_gpu(engine.name)

    @cached_property
    def X(self) -> Array:  # type: ignore[override]
        xp, (cells, values, start, n_levels, *_) = self._engine.xp, self._codes
        X = xp.empty(self.shape, order="F")
        for j, first in enumerate(self._engine.to_host(start)[:-1].tolist()):
            ranks = cells[:, j].astype(np.int64) - 1
            is_ranked = len(values) and not n_levels[j]
            X[:, j] = xp.where(ranks < 0, np.nan, values[first + ranks] if is_ranked else ranks)
        return X

    def take(self, rows: np.ndarray | slice) -> Table:
        return Table(self.X, self.device).take(rows)

    def take_columns(self, columns: np.ndarray) -> Table:
        return Table(self.X, self.device).take_columns(columns)


class ShadowFits:
    """The table is read and ranked once. Use this inside `with engine:`."""

    def __init__(self, engine: Engine, settings: Settings, plan: Plan) -> None:
        self._engine, self._settings, self._n_given = engine, settings, plan.rows.shape[0]
        self._whole = listed(with_every_cell(engine, rank_table(engine, plan).codes))
        bags, y = plan.bags, engine.adopt(plan.targets.values)
        if not (bags.copies_sought or bags.sampling.groups):
            bags = seek_copies(plan.rows, plan.facts.schema, y, bags.keep).applied_to(bags)
        self._shuffler = _Shuffler(engine, bags.sampling.n_rows, bags.sampling.groups)
        if bags.keep is not None:
            y = y[engine.adopt(np.flatnonzero(bags.keep))]
        self._bags = plan.bags._replace(keep=None, all_groups=None)
        self._plan = plan._replace(targets=plan.targets._replace(values=y))
        self._random = np.random.RandomState(divmod(bags.sampling.seed, 2**32))
        self._columns = np.empty(0, np.intp)

    def importances(self, real: np.ndarray, shadowed: np.ndarray) -> list[np.ndarray]:
        """Grow a new forest, with new shadows. Return the shares of the two sets of columns."""
        if not np.array_equal(columns := np.append(real, shadowed), self._columns):
            self._columns, self._wide = columns, self._plan_on(columns)
            self._codes = take_columns(self._engine, self._whole, columns)
        engine, codes = self._engine, self._codes
        shadows = codes.codes[:, len(real) : len(columns)]
        self._shuffler.fill(shadows, self._whole.codes, shadowed, self._random)
        bags = self._bags._replace(sampling=self._bags.sampling._replace(seed=_seed(self._random)))
        facts = self._wide.facts._replace(stages=(self._wide.facts.stages[-1]._replace(bags=bags),))
        plan = self._wide._replace(rows=_RankedRows(engine, codes), facts=facts)
        model = run_plan(plan, engine, ranked=RankedTable(codes, None)).model
        return np.split(gain_shares(model, count_threads(self._settings.n_jobs)), [len(real)])

    def _plan_on(self, columns: np.ndarray) -> Plan:
        settings, plan, whole = self._settings, self._plan, self._plan.facts.schema
        if settings.monotonic_cst is not None:  # a shadow competes on its column's terms
            signs = monotonic_signs(settings.monotonic_cst, whole)
            settings = replace(settings, monotonic_cst=signs[columns])
        schema = whole.take_columns(columns)
        rule = make_rule(settings, self._n_given, schema, plan.targets)
        return plan._replace(rule=rule, facts=plan.facts._replace(schema=schema))


class _Shuffler:
    """Moves each column's cells to other rows. A group takes all its cells from one other group.

    So a shadow is as alike within groups as its column, which is worth as much to a tree.
    """

    def __init__(self, engine: Engine, n_rows: int, groups: Groups | None) -> None:
        self._engine, self._n_units, self._groups = engine, n_rows, None
        if groups is not None:
            members, sizes = np.argsort(groups.of_row, kind="stable"), np.bincount(groups.of_row)
            starts = np.cumsum(sizes) - sizes
            seats = members.argsort() - starts[groups.of_row]
            arrays = groups.of_row, seats, members, starts, sizes
            self._n_units, self._groups = groups.n_groups, list(map(engine.adopt, arrays))

    def fill(
        self, shadows: Array, cells: Array, columns: np.ndarray, random: np.random.RandomState
    ) -> None:
        """All columns share one random order, and each starts at its own place in it."""
        engine, xp, n_units = self._engine, self._engine.xp, self._n_units
        order = shuffled_order(n_units, _seed(random), xp).astype(np.int64)
        order, chosen = xp.concatenate([order, order]), engine.adopt(columns)
        offsets = engine.adopt(random.randint(n_units, size=len(columns)))
        n_rows, slab = len(shadows), _HOST_SLAB if xp is np else _DEVICE_SLAB
        # Column by column, so that the random reads stay in the cache.
        for band in spans(len(columns), slab // n_rows):
            if self._groups is None:
                donors = order[offsets[band, None] + xp.arange(n_rows)]
            else:
                of_row, seats, members, starts, sizes = self._groups
                others = order[offsets[band, None] + of_row]
                donors = members[starts[others] + seats % sizes[others]]
            donors += n_rows * xp.arange(len(donors))[:, None]
            shadows[:, band] = cells[:, chosen[band]].T.ravel()[donors].T


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**64, dtype=np.uint64))
