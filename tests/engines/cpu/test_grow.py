"""What cannot change a forest, and how growing behaves in a process."""

import _thread
import multiprocessing
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.problem import Sampling
from gpuforest.engines.ranked import listed
from gpuforest.model.forest import concatenate
from tests.engines.cpu import reference
from tests.engines.cpu.problems import bits, plain_problem, random_problem


@pytest.mark.parametrize("seed", range(16))
def test_threads_and_tree_ranges_do_not_change_the_bits(seed):
    problem = random_problem(seed, n_rows=[30, 400, 3000, 9000][seed % 4], rarely=0.3)
    whole = bits(problem.grow(range(7)))
    assert bits(problem.grow(range(7), n_threads=3)) == whole
    parts = [problem.grow(trees, n_threads=2) for trees in (range(1), range(1, 5), range(5, 7))]
    assert bits(concatenate(parts)) == whole


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("n_columns", [1, 7, 16, 32, 64, 200])
def test_the_layout_of_the_codes_does_not_change_the_bits(n_columns, dtype):
    """The widths reach every way to read a row, and the last ones nodes that sort their draws."""
    rng = np.random.default_rng(n_columns)
    X = rng.integers(200, size=(1500, n_columns)).astype(np.float32)
    X[rng.random(X.shape) < 0.05] = np.nan
    problem = plain_problem(X, rng.normal(size=1500), max_features=min(n_columns, 11))
    expected = bits(problem.grow(range(1)))
    engine = CpuEngine(2)
    codes = engine.encode(X, problem.n_levels)
    padded = np.asfortranarray(np.pad(codes.codes.astype(dtype), [(0, 0), (0, 3)]))
    forest = engine.grow(codes._replace(codes=padded), *problem[2:], range(1), int)
    assert bits(forest) == expected


@pytest.mark.parametrize("random_cuts", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_where_the_values_are_read_does_not_change_the_bits(seed, random_cuts):
    """From the table in any layout, or from its distinct values, as for sparse input."""
    problem = random_problem(seed, n_rows=2500, rarely=0.4)
    X = problem.X if seed % 2 else np.clip(problem.X, -1e38, 1e38).astype(np.float32)
    rule = problem.rule._replace(random_cuts=random_cuts)
    problem, engine = problem._replace(X=X, rule=rule), CpuEngine(1)
    codes = engine.encode(X, problem.n_levels)
    distinct = listed(codes)
    expected = bits(engine.grow(distinct, *problem[2:], range(2), int))
    for table in (X, np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1]):
        assert bits(problem._replace(X=table).grow()) == expected


@pytest.mark.parametrize("seed", range(12))
def test_each_drawn_row_is_predicted_in_the_leaf_that_counted_it(seed):
    problem = random_problem(seed, n_rows=5000, rarely=0.3)
    forest, engine = problem.grow(range(1)), CpuEngine(1)
    drawn = engine.bootstrap(problem.sampling, range(1))[0] > 0
    assert_array_equal(
        np.bincount(engine.apply(forest, problem.X[drawn], range(1))[0]), forest.leaf_rows
    )


@pytest.mark.parametrize("weights", [None, np.ones(2), np.float64([1, 3])])
def test_bootstrap_follows_the_written_rule(weights):
    """Among 400 trees, a few set both rows aside."""
    sampling = Sampling(2**64 - 1, 2, 9, weights)
    expected = [reference.bootstrap(sampling, tree) for tree in range(400)]
    counts = CpuEngine(2).bootstrap(sampling, range(400))
    assert_array_equal(counts, np.uint32(expected), strict=True)


def test_a_tree_can_be_thousands_of_levels_deep():
    """Each split peels off one row, and the right children pile up on the stack."""
    n = 5000
    X = np.eye(n, dtype=np.float32)
    forest = plain_problem(X, np.arange(n) % 2, 2, max_features=1).grow(range(1))
    assert len(forest.splits) > 2000
    assert_array_equal(forest.splits[:, 3], np.arange(len(forest.splits))[::-1])
    leaves = CpuEngine(1).apply(forest, X, range(1))[0]
    assert_array_equal(forest.values.label[leaves], np.arange(n) % 2)


@pytest.mark.parametrize("n_classes", [0, 1])
def test_empty_arrays_keep_their_dtype_and_shape(n_classes):
    forest = plain_problem(np.zeros((3, 2)), np.zeros(3), n_classes).grow(range(2))
    assert_array_equal(forest.splits, np.empty((0, 4), np.uint32), strict=True)
    assert_array_equal(forest.level_sets, np.empty((0, 8), np.uint32), strict=True)
    assert_array_equal(forest.leaf_deviation, np.zeros(2 - 2 * n_classes, np.float32), strict=True)


def test_progress_counts_every_tree_on_the_calling_thread():
    reports = []
    problem = random_problem(0, n_rows=5000)
    problem.grow(range(11), 2, lambda n: reports.append((n, threading.get_ident())))
    sizes, threads = zip(*reports, strict=True)
    assert (sum(sizes), set(threads)) == (11, {threading.get_ident()})
    assert len(sizes) > 1


def _grow_bits(seed):
    return bits(random_problem(seed, n_rows=300).grow(range(6), n_threads=2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.posix
def test_a_forked_child_grows_the_same_forest():
    expected = _grow_bits(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_grow_bits, [1]).get(timeout=60) == expected


def test_ctrl_c_answers_inside_one_huge_tree():
    """Left alone, this tree takes half a minute: each of its 2,000 levels searches every column."""
    n = 4000
    X, n_levels, *rest = plain_problem(np.eye(n, dtype=np.float32), np.arange(n) % 2, 2)
    engine = CpuEngine(1)
    codes = engine.encode(X, n_levels)
    plain_problem(X[:2, :2], [0, 1], 2).grow()
    threads_before = threading.active_count()
    timer = threading.Timer(0.2, _thread.interrupt_main)
    start = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        engine.grow(codes, *rest, range(1), int)
    assert time.perf_counter() - start < 2
    timer.join()
    assert threading.active_count() == threads_before
