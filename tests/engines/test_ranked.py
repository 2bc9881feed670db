"""A table is ranked once. Any part of it, on either engine, grows the forest of a fresh ranking."""

import numpy as np
import pytest

from gpuforest.engines import ranked
from gpuforest.model.forest import move_forest
from tests.engines.cpu.problems import OrderedProblem, plain_problem
from tests.engines.cuda.engines import CPU, assert_same_bits, assert_same_forest, cuda_engine

N_LEVELS = np.int32([0, 0, 0, 0, 4, 20, 0])
PARTS = {
    "all": (None, None),
    "columns": (None, [5, 1, 1, 4, 0]),
    "few values": (None, [1, 4]),
    "rows": ([*range(599, 0, -3), 7, 7], None),
    "one row": ([3], None),
    "both, with none missing": (range(100, 600, 2), [6, 2, 5, 0]),
}


def table():
    rng, n = np.random.default_rng(0), 600
    numbers = [rng.normal(size=n), rng.integers(5, size=n), -rng.lognormal(size=n).round(1)]
    categories = [rng.integers(4, size=n), rng.integers(20, size=n)]
    X = np.column_stack([*numbers, np.full(n, np.nan), *categories, np.ones(n)])
    y = X[:, 0] + X[:, 2] + X[:, 5] % 3 + rng.normal(size=n)
    X[:100][rng.random((100, 7)) < 0.2] = np.nan
    return X, y


def take(engine, codes, rows, columns):
    if rows is not None:
        codes = ranked.take_rows(engine, codes, np.array(rows))
    return codes if columns is None else ranked.take_columns(engine, codes, np.array(columns))


def assert_as_fresh(engine, whole, rows, columns, **rule):
    X, y = table()
    found = take(engine, engine.adopt_codes(whole), rows, columns)
    rows, columns = (slice(None) if one is None else list(one) for one in (rows, columns))
    X, n_levels = X[rows][:, columns], N_LEVELS[columns]
    problem = OrderedProblem(*plain_problem(X, y[rows], bootstrap=True, max_depth=5, **rule))
    problem, fresh = problem._replace(n_levels=n_levels), CPU.encode(X, n_levels)
    assert_same_bits(engine.to_host(found.codes)[:, : X.shape[1]], fresh.codes)
    assert found.has_missing == fresh.has_missing
    targets = problem.targets._replace(values=engine.adopt(problem.targets.values))
    forest = engine.grow(problem.prepare(engine, found), targets, *problem[3:], range(2), int)
    assert_same_forest(move_forest(forest, engine.to_host), problem.grow())


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_part_grows_as_if_ranked_afresh_on_the_cpu(part, random_cuts, is_listed, monkeypatch):
    monkeypatch.setattr(ranked, "_SLAB_CELLS", 2000)
    whole = CPU.encode(table()[0], N_LEVELS)
    whole = ranked.listed(whole) if is_listed else whole
    before = whole.codes.copy()
    assert_as_fresh(CPU, whole, *PARTS[part], random_cuts=random_cuts)
    assert_same_bits(whole.codes, before)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("ranked_on_cpu", [False, True])
def test_a_part_grows_as_if_ranked_afresh_on_a_gpu(cuda, part, ranked_on_cpu):
    with cuda_engine() as engine:
        whole = (CPU if ranked_on_cpu else engine).encode(table()[0], N_LEVELS)
        assert_as_fresh(engine, whole, *PARTS[part])


@pytest.mark.parametrize("part", ["all", "both, with none missing"])
def test_the_cpu_adopts_the_codes_of_a_gpu(cuda, part):
    with cuda_engine() as engine:
        assert_as_fresh(CPU, engine.encode(table()[0], N_LEVELS), *PARTS[part])


def test_an_engine_adopts_its_own_codes_without_a_copy(device):
    with CPU if device == "cpu" else cuda_engine() as engine:
        codes = engine.encode(table()[0], N_LEVELS)
        assert all(
            one is other for one, other in zip(engine.adopt_codes(codes), codes, strict=True)
        )


def test_the_cpu_keeps_no_copy_of_the_values_of_a_dense_table():
    X = table()[0]
    assert CPU.encode(X, N_LEVELS).values is X
