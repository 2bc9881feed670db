"""ForestImputer: what it fills in, what it says of its error, and its conventions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import ForestImputer, ModelFileError
from gpuforest.storage.container import read_document, write_document
from gpuforest.training.imputation import rounds
from gpuforest.training.imputation.trend import learn_trend


def hidden(X, share=0.2, seed=1):
    gaps = np.random.default_rng(seed).random(X.shape) < share
    return X.mask(gaps) if hasattr(X, "mask") else np.where(gaps, np.nan, X)


def normals(n_rows, n_columns=4, seed=0):
    """Each pair has a correlation of 0.7."""
    covariance = 0.7 + 0.3 * np.eye(n_columns)
    return np.random.default_rng(seed).multivariate_normal(np.zeros(n_columns), covariance, n_rows)


def mixed(n_rows, seed=0):
    X = pd.DataFrame(normals(n_rows, 3, seed), columns=["a", "b", "c"])
    return X.assign(side=np.where(X["a"] > 0, "up", "down"))


def test_the_error_is_near_that_of_the_true_conditional_means():
    X, new = normals(1500), normals(3000, seed=1)
    gappy = hidden(new)
    n_known = (~np.isnan(gappy)).sum(axis=1, keepdims=True)
    best = np.nansum(gappy, axis=1, keepdims=True) * 0.7 / (0.3 + 0.7 * n_known)
    filled = ForestImputer(random_state=0).fit(hidden(X, seed=2)).transform(gappy)
    ours, least = (np.mean((one - new)[np.isnan(gappy)] ** 2) for one in (filled, best))
    assert least < ours < 1.1 * least


def test_a_real_table_is_filled_better_than_by_neighbours():
    X = scale(load_wine().data)
    imputers = ForestImputer(random_state=0), KNNImputer()
    ours, theirs = (np.mean((one.fit_transform(hidden(X)) - X) ** 2) for one in imputers)
    assert ours < 0.95 * theirs


def test_the_reported_error_is_the_true_one_even_if_half_the_cells_are_missing():
    X = mixed(4000)
    gappy, imputer = hidden(X, 0.5), ForestImputer(50, random_state=0)
    filled, gaps = imputer.fit_transform(gappy), gappy.isna()
    true = [((filled[name] - X[name])[gaps[name]] ** 2).mean() for name in "abc"]
    true.append((filled["side"] != X["side"])[gaps["side"]].mean())
    assert_allclose(imputer.oob_error_, true, rtol=0.12)
    assert_allclose(imputer.oob_score_, 1 - np.divide(true, [1, 1, 1, 0.5]), atol=0.06)


def test_rounds_go_on_while_the_error_falls():
    X = hidden(normals(300, 6) + 3 * normals(300, 1, seed=5), 0.4)
    curve = ForestImputer(20, tol=0.02, random_state=0).fit(X).oob_curve_
    gains = 1 - curve[1:-1] / curve[:-2]
    assert len(gains) >= 2
    assert (gains[:-1] > 0.02).all()
    assert gains[-1] <= 0.02
    assert ForestImputer(5, tol=0, max_iter=2).fit(X).n_iter_ == 2
    assert ForestImputer(5).fit(np.column_stack([X[:, 0], normals(300)])).n_iter_ == 1


def test_transform_repeats_the_fit_and_takes_each_row_alone():
    X, imputer = hidden(mixed(200)), ForestImputer(30, random_state=0)
    before, filled = X.copy(), imputer.fit_transform(X)
    assert_frame_equal(X, before)
    assert_frame_equal(filled.mask(X.isna()), X, check_exact=True)
    assert not filled.isna().any(axis=None)
    assert_frame_equal(imputer.transform(X[X.columns[::-1]]), filled, check_exact=True)
    alone = pd.concat([imputer.transform(X[i : i + 1]) for i in range(12)])
    assert_frame_equal(alone, filled[:12], check_exact=True)


@pytest.mark.parametrize("skip_complete", [False, True])
def test_a_column_that_was_complete_has_a_forest_unless_it_is_skipped(skip_complete):
    X = pd.DataFrame({"a": [0.0, 10.0] * 20, "b": [0.0, 2.0] * 20})
    imputer = ForestImputer(10, skip_complete=skip_complete, random_state=0).fit(X)
    filled = imputer.transform(pd.DataFrame({"a": [np.nan], "b": [2.0]}))
    assert filled["a"][0] == (5 if skip_complete else 10)
    assert np.isnan(imputer.oob_error_).all() == skip_complete


def test_columns_that_cannot_be_learnt():
    X = hidden(mixed(200)).assign(void=np.nan, none=None, same=hidden(np.full(200, 0.1)))
    X["key"] = [None, "k2", *(f"k{i}" for i in range(2, 200))]
    imputer = ForestImputer(10, random_state=0)
    with pytest.warns(UserWarning, match=r"\['void', 'none'\] hold no value"):
        filled = imputer.fit_transform(X)
    assert filled.columns[filled.isna().any()].tolist() == ["void", "none"]
    assert X.columns[np.isnan(imputer.oob_error_)].tolist() == ["void", "none", "key"]
    assert filled["key"][0] == "k2"
    assert (filled["same"] == 0.1).all()
    assert_array_equal(ForestImputer().fit_transform([[1], [np.nan], [3]]), [[1], [2], [3]])


def test_the_trend_is_a_shrunk_least_squares_fit_of_the_errors():
    X = normals(400) * [1, 1e-3, 1e6, 1]
    truth = X[:, 0] + 500 * X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 400)
    ranges = np.array([X.min(axis=0), X.max(axis=0)])
    trend, _ = learn_trend(X, truth, np.arange(4), ranges)
    expected = LinearRegression().fit(scale(X), truth - X[:, 0]).coef_
    assert_allclose(trend.terms[3] * X.std(axis=0), expected, atol=0.003)
    assert learn_trend(X, X[:, 0], np.arange(4), ranges)[0] is None


def test_a_wild_value_in_a_new_row_gives_no_wild_guess():
    X = normals(300)
    imputer = ForestImputer(20, random_state=0).fit(hidden(X))
    edge, wild = imputer.transform([[np.nan, 9, -1, -1], [np.nan, 1e9, -1, -1]])[:, 0]
    assert edge == wild < X[:, 0].max()


def test_draws_spread_as_the_true_values_do():
    X = mixed(1500)
    gappy = hidden(X, 0.3)
    imputer = ForestImputer(50, random_state=0).fit(gappy)
    tables, gaps = imputer.draw(gappy, 19), gappy.isna()
    drawn, true = np.array([one["b"][gaps["b"]] for one in tables]), X["b"][gaps["b"]]
    assert np.isin(drawn, gappy["b"]).all()
    assert 0.86 < true.between(drawn.min(axis=0), drawn.max(axis=0)).mean() < 0.94
    assert imputer.transform(gappy)["b"][gaps["b"]].std() < 0.85 * true.std()
    assert drawn.std() == pytest.approx(true.std(), rel=0.1)
    both = gaps["b"] & gaps["c"]
    assert np.mean([one["b"][both].corr(one["c"][both]) for one in tables]) > 0.55
    sides = np.array([one["side"][gaps["side"] & gaps["a"]] for one in tables])
    assert 0.4 < np.mean(sides == "up") < 0.6
    assert np.mean(sides[0] != sides[1]) > 0.1
    assert_frame_equal(tables[0].mask(gaps), gappy, check_exact=True)
    assert_frame_equal(imputer.draw(gappy, 2)[1], tables[1], check_exact=True)
    assert not imputer.draw(gappy, 1, random_state=1)[0].equals(tables[0])


def test_both_engines_give_the_same_bits(cuda):
    import cupy as cp

    X = hidden(normals(40, 3)).astype(np.float32)
    X[:, 2] = np.sign(X[:, 2]) * 7
    settings = {"max_iter": 2, "categorical_features": [2], "random_state": 0}
    expected = ForestImputer(4, device="cpu", **settings).fit(X)
    imputer = ForestImputer(4, **settings)
    assert_array_equal(imputer.fit_transform(cp.asarray(X)).get(), expected.transform(X))
    assert imputer.device_ == "cuda:0"
    assert any(step.trend for step in imputer._model.steps)
    assert_array_equal(imputer.oob_error_, expected.oob_error_)
    assert_array_equal(imputer.draw(cp.asarray(X), 1)[0].get(), expected.draw(X, 1)[0])
    assert_array_equal(expected.set_params(device=cuda).transform(X), imputer.transform(X))
    assert_array_equal(
        expected.set_params(device="cpu").transform(cp.asarray(X)).get(), imputer.transform(X)
    )


def test_a_cudf_frame_stays_one(cudf):
    X = hidden(mixed(30)).assign(n=pd.array([None, *range(29)], "Int64"))
    imputer = ForestImputer(2, max_iter=1, device="cpu", random_state=0)
    expected = imputer.fit_transform(X)
    filled = imputer.fit_transform(cudf.from_pandas(X))
    assert isinstance(filled, cudf.DataFrame)
    assert_frame_equal(filled.to_pandas(), expected, check_exact=True, check_dtype=False)


def test_it_works_in_a_pipeline_and_shows_progress(capsys):
    X, y = load_wine(return_X_y=True, as_frame=True)
    steps = ForestImputer(10, random_state=0, verbose=1), StandardScaler(), LogisticRegression()
    pipeline = make_pipeline(*steps).set_output(transform="pandas").fit(hidden(X), y)
    assert pipeline.score(hidden(X, seed=2), y) > 0.93
    assert pipeline[:1].transform(hidden(X)).columns.tolist() == X.columns.tolist()
    assert "Last round: 100%" in capsys.readouterr().err
    named = ForestImputer(2).set_output(transform="polars").fit_transform(hidden(normals(20, 2)))
    assert named.columns == ["x0", "x1"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    check_estimator(ForestImputer(3))


def test_bad_input_is_refused():
    imputer = ForestImputer(2).fit(mixed(20))
    with pytest.raises(TypeError, match="toarray"):
        ForestImputer().fit(sparse.eye_array(3))
    with pytest.raises(ValueError, match="'b' holds numbers beyond"):
        ForestImputer().fit(mixed(20).assign(b=1e200))
    with pytest.raises(ValueError, match=r"lacks 1 .* 'side'"):
        imputer.transform(mixed(5).drop(columns="side"))
    with pytest.raises(ValueError, match="n_imputations == 0"):
        imputer.draw(mixed(5), 0)
    with pytest.raises(ValueError, match=r"'side'.* cannot hold the category"):
        imputer.fit(mixed(20).assign(side=["1", "x"] + ["y"] * 18))
        imputer.transform(mixed(2).assign(side=[1, np.nan]))


def test_an_interrupted_fit_leaves_the_earlier_one_whole(monkeypatch):
    X, imputer = hidden(mixed(50)), ForestImputer(5, random_state=0)
    expected, errors = imputer.fit_transform(X), imputer.oob_error_

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(rounds, "learn_trend", interrupt)
    with pytest.raises(KeyboardInterrupt):
        imputer.fit(hidden(normals(50, 2)))
    assert imputer.oob_error_ is errors
    assert_frame_equal(imputer.transform(X), expected)


@pytest.fixture
def saved(tmp_path):
    X = hidden(mixed(80).assign(price=[f"${i}.50" for i in range(80)]))
    imputer = ForestImputer(5, random_state=0).fit(X)
    imputer.save(tmp_path / "imputer.gpf")
    return X, imputer, tmp_path / "imputer.gpf"


def test_files_and_pickles_fill_and_draw_alike(saved):
    X, imputer, path = saved
    for opened in gpuforest.load(path), pickle.loads(pickle.dumps(imputer)):
        assert_frame_equal(opened.transform(X), imputer.transform(X), check_exact=True)
        assert_frame_equal(opened.draw(X, 1)[0], imputer.draw(X, 1)[0], check_exact=True)
        assert_array_equal(opened.oob_score_, imputer.oob_score_)
        assert (opened.n_iter_, opened.get_params()) == (imputer.n_iter_, imputer.get_params())


def last_steps(document):
    return document["rounds"][-1]["steps"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(start=np.full(5, 2.0)), "start is no category"),
        (lambda d: d["forms"].pop(), "forms has the wrong length"),
        (lambda d: d["forms"][4]["spellings"].pop(), "spelt has the wrong shape"),
        (lambda d: last_steps(d)[0].update(column=5), "column is out of range"),
        (
            lambda d: [s["donors"].update(values=np.ones(1)) for s in last_steps(d) if s["donors"]],
            "values",
        ),
        (
            lambda d: [
                s["trend"].update(columns=np.array([9])) for s in last_steps(d) if s["trend"]
            ],
            "columns",
        ),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, message):
    damage(document := read_document(path := saved[2]))
    write_document(path, document)
    with pytest.raises(ModelFileError, match=message):
        gpuforest.load(path)
