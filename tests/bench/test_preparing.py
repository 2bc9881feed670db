"""The imputer's and Boruta's benchmarks that need no peer run."""

from tests.bench.conftest import rows


def test_draws_and_the_cost_of_more_rows_are_measured(bench):
    names = "imputer-draws:crabs imputer-rows boruta-rows"
    printed = bench(f"{names} --scale 0.0001 --trees 10 --seeds 2 --in-process")
    half, most = (int(share.strip("%")) for share in rows(printed, "crabs")[0][1:])
    assert 35 < half < 65 < most
    assert len(rows(printed, "2,000")) == 2
