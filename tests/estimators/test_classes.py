"""`predict` and `score` on all the labels that `fit` takes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest import RandomForestClassifier
from gpuforest.engines.problem import MAX_CLASSES
from gpuforest.model import voting
from tests.estimators.problems import classes

X = np.arange(4.0)[:, None]


def memorise(y):
    return RandomForestClassifier(1, bootstrap=False, device="cpu").fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 5, 7], dtype=object),
        np.array([1e300, 2e300, 3e300]),
        np.array(["a", "b", "c"], dtype="T"),
        np.array([b"a", b"b", b"c"]),
        np.array([[0, 0], [1, 2], [1, 1]]),
        np.array([["a", 0], ["b", 2], ["b", 1]], dtype=object),
    ],
    ids=lambda labels: f"{labels.dtype}{labels.shape}",
)
def test_score_takes_what_fit_takes(labels):
    forest = memorise(labels[[0, 1, 2, 2]])
    assert forest.score(X, labels[[0, 1, 2, 1]]) == 0.75
    assert forest.score(X, labels[[0, 1, 2, 1]], sample_weight=[1, 1, 2, 4]) == 0.5


def test_score_takes_a_sparse_indicator():
    y = np.eye(4, dtype=int)
    assert memorise(y).score(X, sparse.csr_array(y[[0, 1, 2, 2]])) == 0.75


def test_class_that_the_forest_never_saw_is_a_miss():
    assert memorise(list("aabb")).score(X[:1], ["c"]) == 0


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (list("0011"), "labels such as .*'0'"),
        ([0, 0, 1, 0.5], "continuous"),
        ([0, 0, 1, np.nan], "NaN in row 3"),
        ([0], r"y has shape \(1,\)"),
        (np.zeros((4, 2)), r"y has shape \(4, 2\)"),
    ],
)
def test_score_refuses_labels_that_cannot_be_meant(y, message):
    with pytest.raises(ValueError, match=message):
        memorise([0, 0, 1, 1]).score(X, y)


def test_pieces_of_rows_do_not_change_the_classes(device, monkeypatch):
    rows, y = classes(50)
    forest = RandomForestClassifier(2, random_state=0, device=device).fit(rows, y)
    whole = forest.predict(rows)
    monkeypatch.setattr(voting, "SHARE_CELLS", 3 * 16)
    assert_array_equal(forest.predict(rows), whole)


def test_infinity_on_the_gpu_is_refused_in_pieces_too(cuda, monkeypatch):
    import cupy

    rows, y = classes(50)
    forest = RandomForestClassifier(2, device=cuda).fit(rows, y)
    monkeypatch.setattr(voting, "SHARE_CELLS", 3 * 16)
    rows[40, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 40"):
        forest.predict(cupy.asarray(rows))


def test_most_classes_are_predicted_in_bounded_memory(monkeypatch):
    y = np.arange(MAX_CLASSES)
    rows = y[:, None] // 40_000
    forest = RandomForestClassifier(1, bootstrap=False, device="cpu").fit(rows, y)
    assert forest.predict_proba(rows[-1:])[0, -1] == 1 / (MAX_CLASSES - 40_000)
    monkeypatch.setattr(voting, "SHARE_CELLS", 2**20)
    tracemalloc.start()
    try:
        assert_array_equal(forest.predict(rows[::100]), rows[::100, 0] * 40_000)
        assert tracemalloc.get_traced_memory()[1] < 2**25  # all shares would take over 2**28 bytes
    finally:
        tracemalloc.stop()
