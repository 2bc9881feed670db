"""A fault planted in the shipped kernels fails the parity tests."""

import re

import pytest

from emulator import emulated_cuda
from tests.engines.cuda.engines import SHRUNK, assert_parity, cuda_engine
from tests.engines.cuda.problems import RECIPES

pytestmark = pytest.mark.emulated

DIFFERENT = "Arrays are not equal"

# File, pattern, replacement, and how the fault shows.
FAULTS = {
    "no_block_barrier": (
        "common/base.cuh",
        r"__syncthreads\(\)",
        "__syncwarp()",
        "race|uninitialised",
    ),
    "no_warp_barrier": ("grow/small_nodes.cu", r"__syncwarp\(\)", "", "race|uninitialised"),
    "plain_add": (
        "grow/histogram.cuh",
        r"atomicAdd\((\w+), (\w+)\)",
        r"(*\1 += \2)",
        "shared race",
    ),
    "stale_histogram": ("grow/histogram.cuh", r"(\.at\(plane, slot\)) = 0", r"\1", "uninitialised"),
    "one_thread_too_many": ("grow/assemble.cu", r">= n_nodes", "> n_nodes", "uninitialised|bounds"),
    "ties_reversed": (
        "grow/score.cuh",
        r"a\.priority < b\.priority",
        "a.priority > b.priority",
        DIFFERENT,
    ),
    "threshold_not_snapped": ("grow/threshold.cuh", r"= snap\(", "= (", DIFFERENT),
}


def plant(code: str, file: str, pattern: str, replacement: str) -> str:
    """Return the joined sources with the fault in one of them."""
    parts = re.split(r"(?m)^(?=#line 1 )", code)
    faulty = re.compile(pattern)
    return "".join(
        faulty.sub(replacement, part) if part.startswith(f'#line 1 "{file}"') else part
        for part in parts
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught(monkeypatch, fault):
    *change, symptom = FAULTS[fault]
    with emulated_cuda(fresh=True):
        import cupy as cp

        sound = cp.RawModule
        monkeypatch.setattr(
            cp, "RawModule", lambda code, options: sound(code=plant(code, *change), options=options)
        )
        with pytest.raises(AssertionError, match=symptom):
            assert_parity(cuda_engine(**SHRUNK), RECIPES["gini_copies"].make(500))
