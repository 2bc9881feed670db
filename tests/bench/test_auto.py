"""The comparisons of the self-tuning forests that need no peer run."""

from tests.bench.conftest import rows


def test_the_gpu_step_and_the_noise_run_on_the_cpu(bench):
    options = "--rehearse cpu --scale 0.0001 --trees 3 --seeds 2 --in-process"
    printed = bench(f"gpu-tuning:binary tuning-noise:RMSE-500 {options}")
    assert rows(printed, "binary")[0][1] == "200 x 30"
    assert 0.95 < float(rows(printed, "RMSE-500")[0][1]) < 1.1
