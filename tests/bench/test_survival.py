"""The survival comparisons that need no peer run."""

from tests.bench.conftest import rows


def test_the_gpu_step_and_the_memory_run_on_the_cpu(bench):
    options = "--rehearse cpu --scale 0.0001 --trees 3 --in-process"
    printed = bench(f"gpu-survival survival-memory:1M {options}")
    assert rows(printed, "survival")[0][-1] == "same bits"
    assert rows(printed, "200 x 25")[0][1] == "200"
