"""The comparisons of isolation forests run from end to end at a tiny size."""

from tests.bench.conftest import rows


def test_isolation_forests_are_timed_and_judged(bench):
    names = "isolation:credit_data isolation-auc:breast_cancer"
    printed = bench(f"{names} --in-process --scale 0.01 --trees 10 --seeds 2")
    assert len(rows(printed, "credit_data")[0]) == 8
    assert min(map(float, rows(printed, "breast_cancer")[0][-3:])) > 0.8
