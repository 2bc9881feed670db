"""Both engines find the same leaves, and add up the same votes."""

import weakref

import numpy as np
import pytest

from gpuforest.model.forest import SPLIT, concatenate, move_forest, table_width
from tests.engines.cpu.problems import plain_problem
from tests.engines.cuda.engines import CPU, SHRUNK, assert_same_bits, cuda_engine, grow
from tests.engines.cuda.problems import LAYOUTS, RECIPES, as_type

# Dense and sparse tables, narrow and wide, and rows of each kind.
NAMES = ["gini", "gini_300_classes", "gini_wide", "table_gini", "table_variance", "many_outputs"]
NAMES += ["variance", "weighted_classes", "weighted_outputs"]


def forest_and_rows(name, n_rows=150, n_trees=7):
    """Return a forest, and rows of which it has seen half. Some have NaN where it saw none."""
    problem = RECIPES[name].make(n_rows)
    unseen = RECIPES[name].make(n_rows + 1, seed=1).X
    unseen[np.random.default_rng(0).random(unseen.shape) < 0.05] = np.nan
    return grow(CPU, problem, range(n_trees)), np.concatenate([problem.X, unseen])


def leaves(engine, forest, X, trees, out_of_bag):
    counts = np.random.default_rng(0).poisson(1, (len(trees), len(X))).astype(np.uint32)
    with engine:
        in_bag = engine.adopt(counts) if out_of_bag else None
        return engine.to_host(engine.apply(move_forest(forest, engine.adopt), X, trees, in_bag))


def votes(engine, forest, X, trees, spread):
    rng = np.random.default_rng(0)
    width = table_width(forest.values)
    with engine:
        forest = move_forest(forest, engine.adopt)
        sums = engine.adopt(rng.random((len(X), width * (1 + spread))))
        centre = engine.adopt(rng.random((len(X), width))) if spread else None
        engine.add_votes(forest, forest.values, X, trees, sums, centre)
        return engine.to_host(sums)


def assert_same_predictions(engine, forest, X, trees, given=None, out_of_bag=False, spread=False):
    given = X if given is None else given
    for find, option in ((leaves, out_of_bag), (votes, spread)):
        expected = find(CPU, forest, X, trees, option)
        assert_same_bits(find(engine, forest, given, trees, option), expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("out_of_bag", [False, True])
@pytest.mark.parametrize("tuning", [{}, {**SHRUNK, "walk_shared": 0}], ids=["default", "shrunk"])
def test_predictions_match(cuda, name, out_of_bag, tuning):
    forest, X = forest_and_rows(name)
    assert_same_predictions(cuda_engine(**tuning), forest, X, range(1, 6), out_of_bag=out_of_bag)


@pytest.mark.parametrize("name", ["variance", "weighted_outputs", "many_outputs"])
def test_spread_matches(cuda, name):
    forest, X = forest_and_rows(name)
    assert_same_predictions(cuda_engine(**SHRUNK), forest, X, range(7), spread=True)


@pytest.mark.parametrize("n_columns", [1, 4, 9, 40, 300])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("scale", [1e-44, 1.0, 1e38])
def test_packed_splits_send_float32_rows_the_same_way(cuda, n_columns, missing, scale):
    """The forest is grown on float64, so float32 rows fall on both sides of each threshold."""
    rng = np.random.default_rng(0)
    X = rng.integers(-6, 7, (150, n_columns)) * 0.5 * scale
    X[rng.random(X.shape) < 0.1 * missing] = np.nan
    forest = grow(CPU, plain_problem(X, rng.random(len(X))), range(5))
    rows = (rng.integers(-12, 13, X.shape) * 0.25 * scale).astype(np.float32)
    rows[::2] *= -1  # gives -0.0
    rows[np.isnan(X)] = np.nan
    assert_same_predictions(cuda_engine(order_visits=1), forest, rows, range(1, 5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fewer_wide_rows_in_a_block_change_nothing(cuda, dtype):
    rng = np.random.default_rng(0)
    X = rng.random((20, 300)).astype(dtype)
    forest = grow(CPU, plain_problem(X, rng.random(len(X))), range(3))
    assert_same_predictions(cuda_engine(wide_rows=8), forest, X, range(3))


def test_predictions_match_on_a_tree_of_a_million_leaves(cuda):
    """Each split sends its lowest value left, so the depth reached is the value."""
    n_splits = 2**20
    splits = np.zeros(n_splits, SPLIT)
    splits["threshold"] = np.arange(n_splits)
    one, _ = forest_and_rows("variance", n_trees=1)
    values = np.arange(n_splits + 1.0)[:, None]
    tree = one._replace(
        split_start=np.array([0, n_splits]), splits=splits[:, None].view(np.uint32), values=values
    )
    X = np.arange(40, dtype=np.float32)[:, None]
    assert_same_predictions(cuda_engine(), concatenate([tree] * 3), X, range(3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("on_device", [False, True])
def test_predictions_match_for_any_type_layout_and_place(cuda, dtype, layout, on_device):
    import cupy as cp

    forest, X = forest_and_rows("random_cuts_gini")
    X = as_type(X, dtype)
    given = LAYOUTS[layout](cp.asarray(X) if on_device else X, cp if on_device else np)
    assert_same_predictions(cuda_engine(**SHRUNK), forest, X, range(7), given, out_of_bag=True)


@pytest.mark.parametrize("name", ["gini", "variance"])
def test_predictions_match_for_one_row_and_trees_with_no_split(cuda, name):
    forest, X = forest_and_rows(name, n_rows=1, n_trees=70)
    assert_same_predictions(cuda_engine(), forest, X[:1], range(70))


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_predictions_match_on_a_large_table(name):
    forest, X = forest_and_rows(name, n_rows=5000, n_trees=40)
    X = np.tile(as_type(X, np.float32), (10, 1))
    assert_same_predictions(cuda_engine(), forest, X, range(40), out_of_bag=True)


def test_what_is_kept_for_the_next_batch_goes_with_the_forest(cuda):
    rng, engine = np.random.default_rng(0), cuda_engine()
    X = rng.random((200, 4), np.float32)
    forest = grow(CPU, plain_problem(X, rng.random(200) * 3, 3, max_depth=3), range(4))
    on_device = move_forest(forest, engine.adopt)
    for rows in (X, X[:1]):
        sums = engine.xp.zeros((len(rows), 3))
        engine.add_votes(on_device, on_device.values, rows, range(4), sums)
        expected = np.zeros(sums.shape)
        CPU.add_votes(forest, forest.values, rows, range(4), expected)
        assert_same_bits(sums.get(), expected)
    assert len(on_device.derived) == 2
    kept = (
        weakref.ref(on_device.derived["split_start"]),
        weakref.ref(on_device.values.derived["dense"]),
    )
    del on_device
    assert not [made for made in kept if made() is not None]
