"""The comparisons with the shap package run from end to end at a tiny size."""

from tests.bench.conftest import rows


def test_they_are_timed_and_agree(bench):
    names = [f"shap-{job}:mlc_churn" for job in ("row", "interactions", "background", "agreement")]
    *timed, gaps = rows(
        bench(f"{' '.join(names)} --in-process --scale 0.001 --trees 2"), "mlc_churn"
    )
    assert [len(row) for row in timed] == [8, 8, 8]
    assert [gap.endswith("met)") for gap in gaps[3:5]] == [True, True]
    assert float(gaps[-1]) < 1e-6
