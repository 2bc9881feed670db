"""The GPU check and the tools for tuning run, with the emulator or the CPU in the GPU's place."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from tests.bench.conftest import rows

FAKES = Path(__file__).with_name("fakes")
EMULATED = "--rehearse emulator --scale 0.0001"


@pytest.mark.emulated
def test_the_faster_cuml_counts_with_and_without_its_import_at_equal_trees(bench):
    printed = bench(f"gpu-fit:multiclass {EMULATED} --trees 9 --peer-seconds 0 --cuml", FAKES)
    shipped, bare, plain, _ = rows(printed, "multiclass")
    assert shipped[1:4] == ["cuML", "pool", "8"] and plain[1:4] == ["cuML", "no pool", "8"]
    assert bare[1:4] == ["cuML without its import", "pool", "8"]
    assert bare[6] == shipped[6] != plain[6]
    ours, *theirs = rows(printed, "1.5M x 16, 10 classes")
    assert ours[2:4] == ["8", "gpuforest"]
    assert [row[4:-1] for row in theirs] == [shipped[4:], bare[4:]]
    assert "Against cuML without its import, on 1 of 9 workloads" in printed
    assert "OpenMP" in rows(printed, "cuML fake")[0][1]


def test_each_part_of_the_gpu_check_ends_within_nine_minutes(bench):
    limits = re.findall(r"^  gpu-\d +at most (\d+) s", bench("--help"), re.M)
    assert limits and max(map(int, limits)) < 540


def test_nvforest_must_agree(bench):
    arguments = "gpu-predict:regression,small --rehearse cpu --scale 0.0001 --trees 3 --cuml"
    printed = bench(arguments, FAKES, fails=True)
    assert rows(printed, "2M x 128, regression")[0][7] == "100.000%"
    assert rows(printed, "50k x 128, 2 classes")[0][7].endswith("FAILED")


def test_a_check_that_runs_no_test_fails(bench):
    arguments = "checks:tests --rehearse emulator --pytest"
    printed = bench(arguments, "tests/emulator/test_nvrtc.py -n0", fails=True)
    assert rows(printed, "tests")[0][2].startswith("FAILED")


def test_the_other_steps_run_on_the_cpu(bench):
    names = "features break-even:binary kinds:missing,categories,frame-with-strings gpu-start"
    names += " auto:few-rows gpu-goals:tall gpu-ratios:4-outputs"
    printed = bench(f"{names} --rehearse cpu --scale 0.0001 --trees 3 --in-process")
    for name in ("oob", "shap", "predict, binary", "frame-with-strings", "classifier", "few-rows"):
        assert rows(printed, name)
    assert "target 15.0 s" in rows(printed, "100M x 28, 2 classes")[0][3]
    assert "target at most 2.5" in rows(printed, "4-outputs")[0][3]


@pytest.mark.emulated
def test_parity_and_the_profile_run_on_the_emulator(bench):
    arguments = "parity:binary profile:deep --trees 1 --variants small_rows=64 --in-process"
    printed = bench(f"{arguments} {EMULATED}")
    assert rows(printed, "binary")[0][-1] == "same bits"
    assert "| deep, predict: ms (launches) | defaults | small_rows=64 |" in printed
    ((_, default, shrunk),) = rows(printed, "find_ranges")
    assert default != shrunk
    assert len(rows(printed, "ranking, with its kernels and CuPy's sort")) == 1


@pytest.mark.parametrize(
    "where",
    [
        pytest.param("--rehearse emulator", marks=pytest.mark.emulated, id="emulated"),
        pytest.param("", marks=pytest.mark.gpu, id="gpu"),
    ],
)
def test_the_sanitizer_cases_reach_every_kernel(bench, where):
    printed = bench(f"kernels --in-process {where}")
    assert int(re.findall(r"All (\d+) kernels ran", printed)[0]) > 20


@pytest.mark.emulated
def test_no_stage_of_a_fit_does_less_than_the_least(bench):
    printed = bench("counts:binary --scale 0.036 --lines 1 --in-process")
    stages = [line for line in printed.splitlines() if re.match(r"\| binary, \w+ \| [1-9]", line)]
    assert len(stages) == 7
    for stage in stages:
        pairs = re.findall(r"([\d.]+) \(([\d.]+)\)", stage)
        assert pairs and all(float(found) >= float(least) for found, least in pairs), stage
    # A visit reads an entry of 8 bytes, and the sectors of 16 codes that hold one of 5 draws.
    sectors = [len({column // 16 for column in drawn}) for drawn in combinations(range(28), 5)]
    assert rows(printed, "binary, small")[0][4].endswith(f"({8 / 32 + np.mean(sectors):.3g})")


@pytest.mark.emulated
def test_the_hot_steps_meet_their_targets_for_float64(bench):
    printed = bench("float64:entropy-cut,regression-row,bucket-multiplier --in-process")
    assert printed.count(": met)") == 3
    assert int(rows(printed, "bucket-multiplier")[0][2]) > 5  # a large card still divides


@pytest.mark.emulated
def test_capped_jobs_are_compared_under_two_allocators(bench):
    printed = bench("capped:forest --rehearse emulator --scale 0.00001 --trees 1")
    assert [row[-1] for row in rows(printed, "forest")] == ["same bits"] * 2
