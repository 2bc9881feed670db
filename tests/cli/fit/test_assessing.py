"""The scores and the ranking of the columns that `fit` prints."""

import base64
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpuforest
from tests.cli.fit.test_fit import FIT, section
from tests.cli.fit.test_report import Page
from tests.cli.samples import graded


def figures(row):
    return [float(cell.replace(",", "")) for cell in row]


@pytest.mark.parametrize("has_classes", [True, False])
def test_a_weak_flag_leads_columns_of_pure_chance(cli, has_classes):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"dice": rng.normal(size=3000), "flag": rng.integers(0, 2, 3000)})
    chance = rng.random(3000)
    table["y"] = chance < 0.2 + 0.25 * table.flag if has_classes else chance + 0.2 * table.flag
    table.to_csv("train.csv", index=False)
    first, second = section(cli(f"{FIT} --target y").out, "Top features")
    assert (first[0], second[0]) == ("flag", "dice")
    assert gpuforest.load("m.forest").feature_importances_.argmax() == 0


def test_the_ranking_is_breimans_measure_with_its_standard_error(cli):
    table = graded()
    table.to_csv("train.csv", index=False)
    out, _ = cli(f"{FIT} --target grade")
    forest = gpuforest.load("m.forest")
    X, seed = table[forest.feature_names_in_], forest.random_state
    found = forest.permutation_importance(X, table.grade, oob=True, n_repeats=1, random_state=seed)
    shown = {row[0]: figures(row[1:]) for row in section(out, "Top features")}
    expected = np.column_stack([found.importances_mean, found.importances_se])
    assert np.array([shown[name] for name in X]) == pytest.approx(expected, abs=1e-4)
    assert expected[:, 1].min() > 0
    assert "Brier score" in out and "Repeats" not in out


def test_repeated_rows_are_counted_and_do_not_flatter_the_score(cli):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("aby"))
    pd.concat([table, table]).to_csv("train.csv", index=False)
    out, _ = cli(f"{FIT} --target y")
    assert "300 rows, each drawn together" in out
    assert float(section(out, "Scores")[0][-3]) < 0.1


def test_a_model_with_a_number_for_missing_is_not_given_to_scikit_learn(cli):
    pd.DataFrame({"x": [-999, *range(20)], "y": np.arange(21) / 2}).to_csv("train.csv", index=False)
    cli(f"{FIT} --target y --missing -999")
    with pytest.raises(gpuforest.ExportError, match="takes -999 to mean missing"):
        gpuforest.load("m.forest").to_sklearn()


def test_two_classes_get_the_auc_and_log_loss_of_scikit_learn(cli):
    train, test = (graded(200, seed).replace("top", "mid") for seed in (0, 1))
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    out, _ = cli(f"{FIT} --target grade --test test.csv --trees 40 --max-depth 1")
    forest = gpuforest.load("m.forest")
    votes = forest.oob_decision_function_, forest.predict_proba(test)
    for row, y, shares in zip(section(out, "Scores"), (train, test), votes, strict=True):
        expected = metrics.roc_auc_score(y.grade, shares[:, 1]), metrics.log_loss(y.grade, shares)
        assert figures(row[-2:]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("kept", "renamed", "ranked", "n_pictures"),
    [
        (["low", "top"], {}, [0, 2], 9),
        (["low", "mid", "top"], {"mid": "new"}, [0, 2], 9),
        (["mid"], {}, [], 8),
        (["mid"], {"mid": "new"}, [], 6),
    ],
)
def test_test_rows_may_lack_classes_or_have_new_ones(cli, kept, renamed, ranked, n_pictures):
    graded().to_csv("train.csv", index=False)
    test = graded(seed=1).query("grade in @kept").replace(renamed)
    test.to_csv("test.csv", index=False)
    out, err = cli(f"{FIT} --target grade --test test.csv --report r.html")
    forest = gpuforest.load("m.forest")
    shares = forest.predict_proba(test)
    *_, area, loss = section(out, "Scores")[1]
    areas = [metrics.roc_auc_score(test.grade == forest.classes_[k], shares[:, k]) for k in ranked]
    assert float(area) == pytest.approx(np.mean(areas), abs=1e-4) if ranked else area == "-"
    padded, labels = np.insert(shares, 2, 0, axis=1), ["low", "mid", "new", "top"]
    assert float(loss) == pytest.approx(metrics.log_loss(test.grade, padded, labels=labels), 1e-3)
    assert "of the 3 classes" in err
    assert len(Page("r.html").links) == n_pictures


def test_long_names_are_shortened_and_stay_apart(cli):
    start, end = "In the last twelve months, how often " * 3, " on a working day of the week" * 3
    names = {name: f"{start}{name}{end}" for name in ["rooms", "slope", "low", "mid", "top"]}
    graded().replace(names).rename(columns=names).to_csv("train.csv", index=False)
    out, _ = cli(f"{FIT} --target grade --report r.html")
    assert max(map(len, out.split("\nScores\n")[1].splitlines())) <= 100
    assert max(map(len, out.splitlines())) <= 140
    columns = " ".join(row[0] for row in section(out, "Top features"))
    assert "rooms" in columns and "slope" in columns
    classes = [row[0] for row in section(out, "Confusion matrix, out of bag")]
    assert all(word in name for word, name in zip(["low", "mid", "top"], classes, strict=True))
    for link in Page("r.html").links:
        picture = ElementTree.fromstring(base64.b64decode(link.partition(",")[2]))
        assert not any(start in text for text in picture.itertext())


def test_wide_characters_keep_the_figures_in_line(cli):
    graded().rename(columns={"rooms": "房间数"}).to_csv("train.csv", index=False)
    lines = cli(f"{FIT} --target grade").out.split("Top features\n")[1].split("\n\n")[0]
    assert len(set(map(len, lines.replace("房间数", "......").splitlines()))) == 1


def test_the_features_of_a_large_table_are_ranked_on_a_sample_from_all_of_it(cli, monkeypatch):
    monkeypatch.setattr("gpuforest.cli.fit.fitting._SHUFFLED_ROWS", 300)
    x, noise = np.sort(np.random.default_rng(0).random(2000)), np.random.default_rng(1).random(2000)
    pd.DataFrame({"noise": noise, "x": x, "y": 1.5 * (x > 0.5)}).to_csv("t.csv", index=False)
    header, first = cli("fit t.csv --target y --model m --seed 0").out.splitlines()[-5:-3]
    assert "MSE, on 300 rows" in header
    # Half of the rows get a value from the other side.
    assert first.split()[0] == "x" and float(first.split()[1]) == pytest.approx(1.5**2 / 2, 0.2)
