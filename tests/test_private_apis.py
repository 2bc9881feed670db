"""The private API of each library is used in one module."""

import ast
from types import SimpleNamespace

import dask.dataframe as dd
import pandas as pd
import pytest
from dask.task_spec import Task
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import get_scorer

from tests.test_layers import PACKAGE, SOURCES, imported


def objects_of_sklearn():
    forest = RandomForestRegressor(1).fit([[0]], [0])
    return forest, forest[0], get_scorer("r2")


def objects_of_dask():
    return dd.from_pandas(pd.DataFrame({"a": [0]})), Task("key", print)


def objects_of_pandas():
    return (SimpleNamespace(_mgr=pd.DataFrame()._mgr),)  # its other names are too common to tell


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_uses(path, libraries, attributes):
    for names in imported(path):
        if names[0] in libraries and any(map(is_private, names)):
            yield ".".join(names)
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    attributes = attributes - {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        # An attribute, a keyword argument, or a name in a string, as getattr takes it.
        name = {ast.Attribute: "attr", ast.keyword: "arg", ast.Constant: "value"}.get(type(node))
        if name and getattr(node, name) in attributes:
            yield getattr(node, name)


@pytest.mark.parametrize(
    ("libraries", "objects", "home"),
    [
        (["sklearn"], objects_of_sklearn, "runtime/sklearn_private.py"),
        (["dask", "distributed"], objects_of_dask, "dask/graphs.py"),
        (["pandas"], objects_of_pandas, "inputs/sources/pandas_blocks.py"),
    ],
    ids=["scikit-learn", "Dask", "pandas"],
)
def test_one_module_uses_the_private_api(libraries, objects, home):
    attributes = {name for one in objects() for name in dir(one) if is_private(name)}
    attributes -= {"_parameter_constraints"}  # which every estimator declares
    uses = {
        path.relative_to(PACKAGE).as_posix(): set(private_uses(path, libraries, attributes))
        for path in SOURCES
    }
    assert uses.pop(home)
    assert not {path: names for path, names in uses.items() if names}


def test_one_module_uses_the_internals_of_numba_and_one_uses_llvmlite():
    public = {"numba", "numba.types", "numba.from_dtype", "numba.extending"}
    internals = {"_cache", "get_call_template", "codegen", "typing_context", "core"}
    users = {"numba": set(), "llvmlite": set()}
    for path in (PACKAGE / "engines" / "cpu").rglob("*.py"):
        for names in imported(path):
            if names[0] in users and ".".join(names[:2]) not in public:
                users[names[0]].add(path.name)
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if any(isinstance(node, ast.Attribute) and node.attr in internals for node in nodes):
            users["numba"].add(path.name)
    assert users == {"numba": {"jit.py"}, "llvmlite": {"emitter.py"}}
