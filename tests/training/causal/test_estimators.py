"""The honest forests as estimators: devices, files, conventions and refusals."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import CausalForest, HonestForestRegressor, ModelFileError
from gpuforest.engines.devices import to_host
from gpuforest.estimators.common.saving import describe_estimator
from gpuforest.storage.container import write_document
from gpuforest.training.causal import centring, stages
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS
from tests.training.causal.cases import confounded

X, TREATED, Y, _ = confounded(300)


def results(forest, X=X):
    is_causal = isinstance(forest, CausalForest)
    interval = forest.predict_interval if is_causal else forest.confidence_interval
    found = [forest.predict(X), interval(X), interval(X, oob=True), forest.feature_importances_]
    found += [getattr(forest, name) for name in forest._results[1:]]
    if is_causal:
        found.append(forest.average_treatment_effect().interval)
        found.append(forest.permutation_importance(X, n_repeats=1, random_state=0).importances)
    return np.concatenate([np.ravel(to_host(one)) for one in found])


@pytest.fixture
def few_rounds(monkeypatch):
    monkeypatch.setattr(centring, "count_trees", lambda *_: 3)


@pytest.mark.usefixtures("few_rounds")
def test_a_gpu_gives_the_cpus_bits(cuda):
    import cupy

    data, groups = [cupy.asarray(one) for one in (X, TREATED, Y)], np.arange(300) // 2
    forest = CausalForest(7, random_state=0, device=cuda).fit(*data, groups=groups)
    expected = CausalForest(7, random_state=0, device="cpu").fit(X, TREATED, Y, groups=groups)
    assert forest.device_ == "cuda:0"
    assert forest._model.trees.only_on_gpu == 0
    assert isinstance(forest.predict_interval(data[0]), cupy.ndarray)
    assert_array_equal(results(forest, data[0]), results(expected))


def test_a_gpu_gives_the_cpus_means(cuda):
    both = (HonestForestRegressor(6, random_state=0, device=one) for one in (cuda, "cpu"))
    assert_array_equal(*(results(forest.fit(X, Y)) for forest in both))


@pytest.mark.parametrize("kind", [CausalForest, HonestForestRegressor])
def test_files_and_pickles_keep_every_result(kind, tmp_path):
    data = (X, TREATED, Y) if kind is CausalForest else (X, Y)
    forest = kind(20, random_state=0).fit(*data, np.arange(300) % 7, groups=np.arange(300) // 3)
    forest.save(tmp_path / "forest.gpf")
    for copy in gpuforest.load(tmp_path / "forest.gpf"), pickle.loads(pickle.dumps(forest)):
        assert copy.get_params() == forest.get_params()
        assert_array_equal(results(copy), results(forest))


@pytest.mark.parametrize(
    ("damage", "member"),
    [
        (lambda file: file["residuals"].update(effect=np.zeros(299)), "residuals.effect"),
        (lambda file: file["scale"].update(unit=0.0), "scale.unit"),
        (lambda file: file["stages"][0].update(in_halves=False), "stages"),
        (lambda file: file["stages"][0].update(n_draws=151), "n_draws"),
        (lambda file: file.update(estimator="HonestForestRegressor"), "criterion"),
    ],
)
def test_a_damaged_file_is_refused(damage, member, tmp_path):
    document = describe_estimator(CausalForest(4, random_state=0).fit(X, TREATED, Y))
    damage(document)
    write_document(tmp_path / "forest.gpf", document)
    with pytest.raises(ModelFileError, match=member):
        gpuforest.load(tmp_path / "forest.gpf")


class WithTreatment(CausalForest):
    """Has the `fit` that scikit-learn's checks call."""

    def fit(self, X, y):
        n_rows = 0 if y is None else len(np.asarray(y))
        return super().fit(X, np.arange(n_rows) % 2, y, propensity=0.5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    check_estimator(HonestForestRegressor(30), expected_failed_checks=BOOTSTRAP_FAILS)
    check_estimator(WithTreatment(4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": np.ones(300)}, "treatment is 1 in every sample"),
        ({"treatment": ["drug", "placebo"] * 150}, "arm == 'drug'"),
        ({"treatment": np.r_[np.nan, TREATED[1:]]}, "treatment is nan in row 0"),
        ({"treatment": TREATED[1:]}, r"treatment has shape \(299,\)"),
        ({"treatment": TREATED * 1e-300, "y": Y * 1e100}, "would overflow"),
        ({"y": np.c_[Y, Y]}, "one output"),
        ({"X": np.c_[TREATED, TREATED]}, "X determines the treatment exactly"),
        ({"propensity": 1.5}, "must lie from 0 to 1"),
        ({"groups": np.arange(300) % 3}, "at least 4 with weight. Got 3 group"),
    ],
)
def test_bad_data_is_refused_and_the_earlier_fit_stays(arguments, message):
    forest = CausalForest(4, random_state=0).fit(X, TREATED, Y)
    before = forest.predict(X)
    with pytest.raises(ValueError, match=message):
        forest.fit(**{"X": X, "treatment": TREATED, "y": Y} | arguments)
    assert_array_equal(forest.predict(X), before)


def test_an_interrupted_fit_leaves_the_earlier_one(monkeypatch):
    forest = CausalForest(4, random_state=0).fit(X, TREATED, Y)
    before = results(forest)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, "fill_leaves", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.fit(X[:, :2], TREATED, -Y)
    assert_array_equal(results(forest), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda forest: forest.predict_interval(X, 95), "between 0 and 1"),
        (lambda forest: forest.predict_interval(X[::-1], oob=True), "needs the training data"),
        (lambda forest: forest.permutation_importance(X[1:]), "needs the training data"),
        (lambda forest: forest.average_treatment_effect("some"), "target must be one of"),
        (lambda forest: forest.average_treatment_effect("treated"), "two values"),
        (lambda forest: forest.average_treatment_effect(subset=[1, 2]), "True or False"),
        (lambda forest: forest.average_treatment_effect(subset=Y > 99), "at least 2 samples"),
        (lambda _: HonestForestRegressor(3).fit(X, Y).predict(X, True), "pairs of trees"),
        (lambda _: HonestForestRegressor(max_samples=151).fit(X, Y), "more than half"),
        (lambda _: HonestForestRegressor(max_samples=0.6).fit(X, Y), "max_samples"),
    ],
)
def test_bad_questions_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(CausalForest(4, random_state=0).fit(*confounded(300, dose=True)[:3]))


def test_importances_and_dependence_can_be_drawn():
    forest, (first, second) = CausalForest(10).fit(X, TREATED, Y), Figure().subplots(2)
    bars = gpuforest.plot.importance(forest, ax=first).patches
    assert [bar.get_width() for bar in bars] == sorted(forest.feature_importances_)[::-1]
    assert gpuforest.plot.partial_dependence(forest, X, 1, ax=second).get_ylabel() == "Effect"


def test_progress_counts_the_trees_of_all_stages(capsys):
    CausalForest(10, verbose=1).fit(X, TREATED, Y)
    shown = capsys.readouterr().err
    assert "135/135" in shown
    assert "Filling: 100%" in shown
