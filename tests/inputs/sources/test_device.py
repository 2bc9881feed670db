import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuforest
from gpuforest.inputs import read_rows, read_training


def test_device_floats_are_not_copied(cuda):
    import cupy

    X = cupy.asarray(np.ones((4, 3), np.float32))[::2]
    table, _ = read_training(X, "from_dtype")
    assert table.device == X.device.id
    assert table.X.data.ptr == X.data.ptr


@pytest.mark.parametrize(
    ("rows", "categorical_features"),
    [
        ([[True, False], [False, False]], None),
        ([[2**24 + 1, 2], [3, 4]], None),
        ([[2**62, 2], [2**62 + 1, 4]], None),
        ([[0.1, 70], [0.2, np.nan], [np.nan, 5]], [1]),
        ([[0.0, 2], [-0.0, 2], [1e-320, 2], [np.nan, 2], [-np.nan, 2]], [0]),
        (np.float32([[1e-44, 2], [0, 0.1], [2e-44, 0.1]]), [0, 1]),
        ([[2**62, -2, 1], [2**62 + 1, 4, 1]], [0, 1]),
        ([[True, False], [False, False]], [0]),
        ([[i, i % 3] for i in range(20)], [0, 1]),
    ],
)
def test_device_arrays_read_as_host_arrays_do(cuda, rows, categorical_features):
    import cupy

    X = cupy.asarray(np.array(rows))
    expected, _ = read_training(np.array(rows), categorical_features)
    table, schema = read_training(X, categorical_features)
    assert_array_equal(table.X.get(), expected.X, strict=True)
    assert_array_equal(read_rows(X, schema).take(np.array([1])).X.get(), expected.X[1:2])
    assert_array_equal(X.get(), rows)


def test_only_kept_rows_decide_the_levels_of_a_device_column(cuda):
    import cupy

    X = cupy.asarray(np.array([[5.0], [7], [9], [7]]))
    table, schema = read_training(X, [0], keep=np.array([False, True, True, True]))
    assert schema.column(0).levels == {"7": 0, "9": 1}
    assert_array_equal(table.X.get()[:, 0], [np.nan, 0, 1, 0])


def test_infinity_on_the_device_is_named(cuda):
    import cupy

    with pytest.raises(ValueError, match="Column 0 holds infinity in row 1"):
        read_training(cupy.asarray(np.array([[1, np.nan], [-np.inf, 2]])), None)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("RandomForestClassifier", "predict"),
        ("RandomForestClassifier", "predict_proba"),
        ("RandomForestClassifier", "apply"),
        ("RandomForestRegressor", "predict"),
    ],
)
def test_infinity_on_the_device_is_refused_when_predicting(cuda, name, method):
    import cupy

    X = np.arange(8.0).reshape(4, 2)
    forest = getattr(gpuforest, name)(3, device="cpu").fit(X, [0, 1, 0, 1])
    X[2, 1] = np.inf
    with pytest.raises(ValueError, match="Column 1 holds infinity in row 2"):
        getattr(forest.set_params(device=cuda), method)(cupy.asarray(X))
