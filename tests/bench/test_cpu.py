"""The comparisons on the CPU run from end to end at a tiny size."""

from tests.bench.conftest import rows

TINY = "--scale 0.01 --trees 5 --seeds 2"


def test_forests_are_timed_beside_scikit_learn(bench):
    printed = bench(f"cpu:strings --peers scikit-learn {TINY}")
    ((_, shape, n_trees, *_, error, peer_error, _, _),) = rows(
        printed, "diamonds, a frame with strings"
    )
    assert (shape, n_trees) == ("432 x 9", "5")
    assert 0.5 < float(error) / float(peer_error) < 2
    assert [row[1] for row in rows(printed, "fit")] == ["the fastest peer", "scikit-learn"]


def test_explanations_are_timed_and_agree_with_their_peers(bench):
    names = "permutation:regression quantiles:5 intervals:5 proximity:step shap:binary"
    printed = bench(f"{names} --in-process --scale 0.02 --trees 10")
    assert float(rows(printed, "regression")[0][-1]) > 0.5
    assert [row[1] for row in rows(printed, "5")][2:4] == [
        "quantile-forest, defaults",
        "calibrated",
    ]
    assert rows(printed, "step")
    assert [row[-2].endswith("met)") for row in rows(printed, "binary")] == [True, True]


def test_medians_and_partial_dependence_agree_with_scikit_learn(bench):
    printed = bench(f"medians:quakes medians-speed:Boston dependence:small --in-process {TINY}")
    assert 0.7 < float(rows(printed, "quakes")[0][3].split()[0]) < 1.3
    assert 0.7 < float(rows(printed, "Boston")[0][6]) < 1.3
    assert rows(printed, "small")[0][-1].endswith("met)")


def test_parameters_methods_and_files_are_timed(bench):
    names = "options:oob_score methods:export_text files:binary finishing:quantiles"
    printed = bench(f"{names} --in-process {TINY}")
    assert [cell.count("target 1.3") for cell in rows(printed, "quantiles")[0]] == [0, 1, 0, 1, 0]
    assert len(rows(printed, "oob_score")) == len(rows(printed, "export_text")) == 2
    assert rows(printed, "binary")[0][2].endswith("(target 20: met)")


def test_errors_are_compared_on_real_tables(bench):
    printed = bench(f"accuracy:diabetes raw-tables:credit_data --in-process {TINY}")
    ratios = [row[6] for row in rows(printed, "diabetes") + rows(printed, "credit_data")]
    assert [0.8 < float(ratio.split()[0]) < 1.2 for ratio in ratios] == [True] * 3


def test_errors_are_compared_on_districts(bench):
    printed = bench("borders:districts --in-process --scale 0.1 --trees 5 --seeds 2")
    assert 0.7 < float(rows(printed, "50 districts")[0][6].split()[0]) < 1.3


def test_categories_are_compared(bench):
    names = "categories:VerbAgg category-costs:VerbAgg"
    printed = bench(f"{names} category-noise:mlc_churn --in-process {TINY} --trees 30")
    assert [len(row) for row in rows(printed, "VerbAgg") + rows(printed, "mlc_churn")] == [7, 4, 8]
