"""Pickles hold the versioned format, and those of release 0.1 still open."""

import copy
import enum
import json
import pickle
import pickletools

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from gpuforest import (
    ModelFileError,
    OOBFeatureSelector,
    QuantileForestRegressor,
    RandomForestClassifier,
)
from gpuforest.storage.container import MAGIC
from tests.storage.samples import FOLDER, NAMES, answers, table

RELEASED = FOLDER.with_name("version_1") / "all.pickle"  # it and its answers are from 5ee55c6
EXPECTED = json.loads(RELEASED.with_suffix(".json").read_text())
ROWS = np.arange(400)


@pytest.fixture(params=["as released", "pickled again"])
def released(request):
    opened = pickle.loads(RELEASED.read_bytes())
    return opened if request.param == "as released" else pickle.loads(pickle.dumps(opened))


@pytest.mark.parametrize("name", NAMES)
def test_a_released_pickle_gives_its_old_answers(released, name):
    found = answers(released[name])
    assert {key: found[key] for key in EXPECTED[name]} == EXPECTED[name]


def test_a_released_pipeline_reads_rare_categories_and_numerals_as_it_did(released):
    i = ROWS[:40]
    X = table(i).iloc[:, :4].assign(shop=[f"shop {n}" for n in i * i % 631])
    X = X.assign(text=(i % 9).astype(str))
    assert released["pipeline"].predict_proba(X).tolist() == EXPECTED["pipeline"]["shares"]
    assert released["pipeline"][0].support_.tolist() == EXPECTED["pipeline"]["support"]
    assert released["rare"].predict(X).tolist() == EXPECTED["rare"]["predict"]


def test_a_released_forest_can_be_grown_further(released):
    i = np.arange(50)
    forest = released["quantiles"].set_params(n_estimators=6)
    forest.fit(table(i).iloc[:, :4], i % 5 + i * 13 % 29 / 4)
    leaves = forest.apply(table(range(40, 60)).iloc[:, :4])
    assert leaves[:, :4].tolist() == EXPECTED["quantiles"]["apply"]
    assert leaves.shape[1] == 6


def test_a_pickle_names_no_class_but_the_public_ones():
    forest = QuantileForestRegressor(20, max_depth=3, random_state=0)
    pipeline = make_pipeline(OOBFeatureSelector(forest, 3), forest).fit(table(ROWS), ROWS % 5)
    content = pickle.dumps(pipeline, protocol=3)  # which spells out each class
    named = {name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL"}
    ours = {name.split()[1] for name in named if name.startswith("gpuforest")}
    assert ours == {"OOBFeatureSelector", "QuantileForestRegressor"}
    assert_array_equal(pickle.loads(content).predict(table(ROWS)), pipeline.predict(table(ROWS)))


class Size(enum.StrEnum):
    SMALL = "s"
    LARGE = "l"


class Tagged(RandomForestClassifier):
    pass


@pytest.mark.filterwarnings("error")
def test_a_pickle_keeps_what_a_model_file_cannot(tmp_path):
    generator = np.random.RandomState(np.random.PCG64(0))
    forest = Tagged(40, oob_score=f1_score, random_state=generator).fit(table(ROWS), ROWS % 2)
    forest.set_params(oob_score=False).fit(table(ROWS), np.array(list(Size), object)[ROWS % 2])
    forest.set_params(oob_score=f1_score).tag = {"owner": 3}
    joblib.dump(forest, tmp_path / "forest")
    opened = joblib.load(tmp_path / "forest", mmap_mode="r")
    assert (type(opened), opened.tag, opened.oob_score) == (Tagged, {"owner": 3}, f1_score)
    assert opened.random_state.randint(2**31) == generator.randint(2**31)
    assert [type(label) for label in opened.predict(table([0, 1]))] == [Size, Size]
    assert_array_equal(opened.predict_proba(table(ROWS)), forest.predict_proba(table(ROWS)))


def test_a_pickle_from_a_later_release_asks_for_an_upgrade():
    content = pickle.dumps(RandomForestClassifier(2).fit(table(ROWS), ROWS % 2))
    version = content.index(MAGIC) + len(MAGIC)
    with pytest.raises(ModelFileError, match="Upgrade gpuforest"):
        pickle.loads(content[:version] + b"\x63" + content[version + 1 :])


def test_a_shallow_copy_shares_the_trees_and_not_the_parameters():
    forest = RandomForestClassifier(2).fit(table(ROWS), ROWS % 2)
    other = copy.copy(forest).set_params(n_estimators=5)
    assert other._model is forest._model
    assert forest.n_estimators == 2
