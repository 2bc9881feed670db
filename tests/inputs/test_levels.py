import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.inputs.reading import fitted, later

NAN = np.nan
FRAME = pd.DataFrame({"size": [10, 2, 10], "price": [0.5, 1.5, 2.5], "shop": [7.0, NAN, -1.0]})


def column_of(counts):
    return np.array([label for label, n in counts.items() for _ in range(n)], object)[:, None]


@pytest.mark.parametrize(
    "choice", [["shop", "size"], FRAME.columns[::2], (0, 2), np.array([2, 0]), [True, False, True]]
)
def test_columns_are_chosen_by_name_index_or_mask(choice):
    floats, schema = fitted(FRAME, choice)
    assert_array_equal(floats, [[1, 0.5, 0], [0, 1.5, NAN], [1, 2.5, 1]])
    assert_array_equal(schema.n_levels, [2, 0, 2])


@pytest.mark.parametrize("choice", ["size", ["colour"], [3], [-1], [True], [0.5], [[0]], 0])
def test_a_bad_choice_names_the_parameter(choice):
    with pytest.raises(ValueError, match="categorical_features"):
        fitted(FRAME, choice)


@pytest.mark.parametrize("choice", [None, []])
def test_columns_left_out_of_the_choice_must_hold_numbers(choice):
    assert_array_equal(fitted(FRAME.astype("category"), choice)[0], FRAME)
    with pytest.raises(ValueError, match=r"Column 'shop': Row 0 holds 'a'.*categorical_features"):
        fitted(FRAME.assign(shop="a"), choice)


def test_a_level_is_the_same_as_an_integer_a_float_or_text():
    _, schema = fitted([[7], [2**62], [2**62 + 1], [0.5]], [0])
    rows = [[7.0], ["7"], [7], [2**62 + 1], [2**62], ["0.5"], [8], [None]]
    assert_array_equal(later(rows, schema)[:, 0], [0, 0, 0, 2, 1, 3, NAN, NAN])
    assert_array_equal(later(np.array([[2**62 + 1]]), schema), [[2]])


@pytest.mark.parametrize(
    "values", [[-2, -0.0, 3, np.nan], [-1, 1e-20, 1], [2**40, 2**40 + 2], [1e300], [np.nan]]
)
def test_numbers_are_the_same_levels_in_few_rows_and_in_many(values):
    few = np.array(values, float)[:, None]
    floats, schema = fitted(few, [0])
    many, same = fitted(np.tile(few, (50, 1)), [0])
    assert same.special == schema.special
    assert_array_equal(many, np.tile(floats, (50, 1)))


def test_the_input_is_not_overwritten():
    X = np.array([[5.0, 1], [9, 2]])
    assert_array_equal(fitted(X, [0])[0], [[0, 1], [1, 2]])
    assert_array_equal(X, [[5, 1], [9, 2]])


@pytest.mark.parametrize(("n_labels", "n_alone"), [(255, 255), (256, 254), (700, 254)])
def test_past_255_levels_the_rarest_share_the_last(n_labels, n_alone):
    counts = {f"level {i}": 5 + i // 3 for i in range(n_labels)}
    X = column_of(counts)
    floats, schema = fitted(X)
    levels = schema.column(0).levels
    assert_array_equal(np.unique(floats), np.arange(255))
    assert schema.n_levels[0] == 255
    shared = [counts[label] for label in counts if levels[label] >= n_alone]
    assert len(shared) == n_labels - n_alone
    assert max(shared, default=0) <= min(counts[k] for k in counts if levels[k] < n_alone)
    shuffled = np.random.default_rng(0).permutation(X)
    assert pickle.dumps(fitted(shuffled)[1].column(0)) == pickle.dumps(schema.column(0))


def test_rare_levels_count_as_missing_only_among_many():
    few = {"common": 5} | dict.fromkeys("abcdefg", 4)
    assert fitted(column_of(few))[1].n_levels[0] == 8
    assert_array_equal(fitted(column_of(few | {"h": 1}))[0][:, 0], [0] * 5 + [NAN] * 29)


def test_unique_ids_are_a_constant_and_are_not_stored():
    floats, schema = fitted([[f"id {i}"] for i in range(1000)])
    assert not floats.any()
    assert len(pickle.dumps(schema)) < 1000
    assert_array_equal(later([["id 3"], ["new"], [None]], schema), [[0], [0], [0]])


def test_rows_of_weight_zero_decide_nothing():
    X = [["b", 2**62], ["a", 2**62 + 1], ["c", 0]]
    floats, schema = fitted(X, keep=np.array([True, False, True]))
    assert_array_equal(floats, [[0, 2.0**62], [NAN, 2.0**62], [1, 0]])
    assert schema.special == fitted(X[::2])[1].special
    with pytest.raises(ValueError, match="X has 3 rows, but there are 2 sample weights"):
        fitted(X, keep=np.array([True, False]))
