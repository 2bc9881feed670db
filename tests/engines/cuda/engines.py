"""The two engines under comparison. CUDA modules are imported late, to get the fixture's copy."""

import os
import tomllib
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from gpuforest.engines.cpu.engine import CpuEngine
from gpuforest.engines.ranked import listed
from gpuforest.model.forest import Forest, Shares, move_forest
from tests.engines.cpu.problems import Problem

CPU = CpuEngine(min(os.cpu_count() or 1, 8))
SHRUNK = tomllib.loads((Path(__file__).parents[3] / "emulator" / "shrunk.toml").read_text())


def cuda_engine(**tuning: int):
    from gpuforest.engines.cuda.engine import CudaEngine
    from gpuforest.engines.cuda.runtime.tuning import Tuning

    return CudaEngine(n_threads=2, tuning=Tuning(**tuning))


def grow(engine, problem: Problem, trees: range, code_type: type | None = None) -> Forest:
    """Return the forest on the host. With `code_type`, the codes are widened to it first."""
    done: list[int] = []
    with engine:
        if code_type:
            codes = listed(CPU.encode(problem.X, problem.n_levels))
            codes = engine.adopt_codes(codes._replace(codes=codes.codes.astype(code_type)))
        else:
            codes = engine.encode(problem.X, problem.n_levels)
        codes = problem.prepare(engine, codes)
        targets = problem.targets._replace(values=engine.adopt(problem.targets.values))
        forest = engine.grow(codes, targets, problem.rule, problem.sampling, trees, done.append)
        assert sum(done) == len(trees)
        return move_forest(forest, engine.to_host)


def assert_same_bits(found: np.ndarray, expected: np.ndarray, name: str = "") -> None:
    assert_array_equal(found, expected, name, strict=True)
    assert found.tobytes() == expected.tobytes(), f"{name}: zeros or NaNs differ in their bits"


def assert_same_forest(found: Forest, expected: Forest) -> None:
    found_arrays, expected_arrays = _arrays(found), _arrays(expected)
    assert found_arrays.keys() == expected_arrays.keys()
    for name, array in expected_arrays.items():
        assert_same_bits(np.asarray(found_arrays[name]), np.asarray(array), name)


def assert_parity(engine, problem: Problem, trees=range(3, 5), code_type=None) -> None:
    assert_same_forest(grow(engine, problem, trees, code_type), grow(CPU, problem, trees))


def _arrays(forest: Forest) -> dict[str, np.ndarray]:
    arrays = forest._asdict()
    if isinstance(forest.values, Shares):
        arrays.update(arrays.pop("values")._asdict())
    return arrays
