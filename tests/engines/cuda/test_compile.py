"""NVRTC, which needs no GPU, compiles every kernel for every supported architecture."""

import functools
import importlib
import inspect
import pkgutil
import re
from importlib.resources import files

import numpy as np
import pytest

from emulator import emulated_cuda
from emulator.nvrtc import compile_for
from tests.engines.cuda.engines import CPU
from tests.engines.cuda.problems import RECIPES
from tests.engines.sparse_problems import rank_stored

ARCHITECTURES = [75, 80, 90, 120]

# A variant of the growth kernels takes seconds to compile. One is built for every architecture,
# and the rest, which between them turn each switch on, for one each.
PLAIN = ["gini", "gini_7_classes", "variance"]
VARIANTS = [
    *(("variance", architecture) for architecture in ARCHITECTURES),
    ("multiway", 75),
    ("random_cuts_gini", 80),
    ("monotonic_variance", 90),
    ("weighted_poisson", 120),
    ("orders_variance", 90),
    ("causal", 90),
    ("logrank", 90),
    ("medians", 80),
    ("spilled", 120),
    ("sparse", 90),
]
HOT_IN_GROWTH = ["find_ranges", "search_chunks", "partition_chunks", "grow_subtrees"]
HOT_IN_PREDICTION = ["find_leaves", "add_values", "add_shares"]


@functools.cache
def growth_program(name: str):
    """Return what the engine would compile. The emulator only stands in for the device's limits."""
    with emulated_cuda():
        from gpuforest.engines.cuda.grow import variant
        from gpuforest.engines.cuda.runtime import tuning

        sizes = tuning.Tuning(spill_bytes=0) if name == "spilled" else tuning.Tuning()
        recipe = RECIPES["variance" if name in ("spilled", "sparse") else name]
        made = X, n_levels, targets, rule, sampling = recipe.make(500)
        codes = rank_stored(made) if name == "sparse" else CPU.encode(X, n_levels)
        codes = made.prepare(CPU, codes)
        problem = variant.GrowthProblem(codes, targets, rule, sampling, sizes)
        return variant.choose_variant(problem, 1, sampling.weights is not None).kernels


@functools.cache
def other_programs() -> set:
    """Return the results of each `*_program()` and `*_program(dtype)` in the CUDA engine."""
    programs = set()
    with emulated_cuda():
        package = importlib.import_module("gpuforest.engines.cuda")
        for module in pkgutil.walk_packages(package.__path__, "gpuforest.engines.cuda."):
            for name, make in vars(importlib.import_module(module.name)).items():
                if name.endswith("_program") and inspect.signature(make).parameters:
                    programs.update(make(np.dtype(dtype)) for dtype in ["f4", "f8"])
                elif name.endswith("_program"):
                    programs.add(make())
    return programs


def spilled_bytes(program, architecture: int) -> dict[str, int]:
    kernels = compile_for(program.source, program.options, architecture)
    return {name: used.spilled for name, used in kernels.items()}


def assert_compiles(program, architecture: int) -> None:
    assert spilled_bytes(program, architecture).keys() >= program.declarations.kernels.keys()


@pytest.mark.parametrize(("name", "architecture"), VARIANTS)
def test_growth_kernels_compile(name, architecture):
    assert_compiles(growth_program(name), architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_other_kernels_compile(architecture):
    for program in other_programs():
        assert_compiles(program, architecture)


@pytest.mark.parametrize("name", PLAIN)
def test_growth_spills_nothing_on_sm_90(name):
    spills = spilled_bytes(growth_program(name), 90)
    assert {kernel: spills[kernel] for kernel in HOT_IN_GROWTH if spills[kernel]} == {}


@pytest.mark.parametrize("kernel", HOT_IN_PREDICTION)
def test_prediction_spills_nothing_on_sm_90(kernel):
    holders = [program for program in other_programs() if kernel in program.declarations.kernels]
    assert {spilled_bytes(program, 90)[kernel] for program in holders} == {0}


def test_these_programs_hold_every_source_and_turn_every_switch_on():
    programs = {growth_program(name) for name, _ in VARIANTS} | other_programs()
    joined = {name for p in programs for name in re.findall(r'#line 1 "(.+)"', p.source)}
    folder = files("gpuforest.kernels")
    assert joined == {path.relative_to(folder).as_posix() for path in folder.rglob("*.cu*")}
    options = {option for program in programs for option in program.options}
    off = {option.removesuffix("=0") for option in options if option.endswith("=0")}
    assert {option.split("=")[0] for option in options if not option.endswith("=0")} >= off
