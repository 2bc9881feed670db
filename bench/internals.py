"""Every use of gpuforest's private modules. CUDA ones are imported late, for the emulator."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock


def tuning(**fields: Any) -> Any:
    from gpuforest.engines.cuda.runtime.tuning import Tuning

    return Tuning(**fields)


def kernel_source(name: str, macros: dict[str, object]) -> str:
    from gpuforest.engines.cuda.runtime.sources import join_sources

    return join_sources([name], macros)


def tuned(fields: dict[str, int]) -> AbstractContextManager:
    """Make every estimator use these values of Tuning."""
    from gpuforest.engines.cuda import engine

    make = partial(engine.CudaEngine, tuning=tuning(**fields))
    return mock.patch.object(engine, "CudaEngine", make)


@contextmanager
def around_launches(observe: Callable[[str], Any]) -> Iterator[None]:
    """Start each of gpuforest's kernels inside `observe(its name)`, made by `contextmanager`."""
    from gpuforest.engines.cuda.runtime.launch import Program

    find = Program._kernel

    def find_observed(program: Program, name: str, shared: int) -> Callable[..., None]:
        return observe(name)(find(program, name, shared))

    with mock.patch.object(Program, "_kernel", find_observed):
        yield


def around_ranking(observe: Any) -> AbstractContextManager:
    from gpuforest.engines.cuda.grow import encode

    return mock.patch.object(encode, "encode", observe(encode.encode))


def out_of_bag(forest: Any, X: Any, y: Any) -> Callable[[], Any]:
    """Return that stage of `fit` alone: the difference between two fits would drown it in noise."""
    from gpuforest.engines.devices import cpu_engine, gpu_engine
    from gpuforest.estimators.base import begin_fit
    from gpuforest.training.plan import make_plan
    from gpuforest.training.run import score_out_of_bag

    engine = cpu_engine(None) if forest.device == "cpu" else gpu_engine(None)
    request: Any = begin_fit(forest)
    return partial(score_out_of_bag, make_plan(request, X, y), engine, forest._model, 0)


def split_sizes(forest: Any) -> tuple[Any, Any]:
    """Return the rows and the depth of each split of the first tree, which may have categories."""
    from gpuforest.model.nodes import Tree

    tree = Tree(forest._model.host_forest(), 0)
    return tree.rows()[: tree.n_splits], tree.depths()[: tree.n_splits]


def separators() -> list[str]:
    from gpuforest.cli.files.delimited import SEPARATORS

    return list(SEPARATORS)


def read_cells(path: Path, target: str) -> Any:
    """Read a file as the command line does, up to its `header` and `columns` of text."""
    from gpuforest.cli.files.reading import read_table
    from gpuforest.cli.files.table import Dialect

    return read_table(path, [target], Dialect())


def read_typed(path: Path, target: str) -> Any:
    from gpuforest.cli.fit.examples import Roles, read_training

    return read_training(read_cells(path, target), Roles(target))
