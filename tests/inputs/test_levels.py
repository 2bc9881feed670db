import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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


@pytest.mark.parametrize("n_labels", [9, 256, 70_000])
def test_every_category_has_its_own_number_however_rare(n_labels):
    X = column_of({f"shop {i:05}": 1 + i % 3 for i in range(n_labels)})
    floats, schema = fitted(X)
    assert_array_equal(floats[:, 0], [int(label[5:]) for label in X[:, 0]])
    assert schema.n_levels[0] == n_labels
    shuffled = np.random.default_rng(0).permutation(X)
    assert pickle.dumps(fitted(shuffled)[1].column(0)) == pickle.dumps(schema.column(0))


def test_too_many_categories_are_refused(monkeypatch):
    monkeypatch.setattr("gpuforest.inputs.schema.MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match=r"Column 0.*3 categories, and the limit is 2"):
        fitted([["a"], ["b"], ["c"]])


@pytest.mark.parametrize("library", [pd.DataFrame, pa.Table.from_pandas, "polars"])
def test_ordered_categories_are_numbered_as_declared(library):
    sizes = ["S", "M", "L", "XL", "XXL"]
    if library == "polars":
        X = pl.DataFrame({"size": ["XL", "S", None]}, {"size": pl.Enum(sizes)})
    else:
        X = library(pd.DataFrame({"size": pd.Categorical(["XL", "S", None], sizes, True)}))
    floats, schema = fitted(X)
    assert_array_equal(floats[:, 0], [3, 0, NAN])
    assert schema.column(0).ordered and schema.n_levels[0] == 0
    assert_array_equal(later(pd.DataFrame({"size": ["M", "tiny"]}), schema)[:, 0], [1, NAN])


def test_rows_of_weight_zero_decide_nothing():
    X = [["b", 2**62], ["a", 2**62 + 1], ["c", 0]]
    floats, schema = fitted(X, keep=np.array([True, False, True]))
    assert_array_equal(floats, [[0, 2.0**62], [NAN, 2.0**62], [1, 0]])
    assert schema.special == fitted(X[::2])[1].special
    with pytest.raises(ValueError, match="X has 3 rows, but there are 2 sample weights"):
        fitted(X, keep=np.array([True, False]))
