"""Imports go one way, and each compiler stays inside its engine."""

import ast
from collections.abc import Iterator
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gpuforest"

# A module may import its own package, and the layers below its own.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"dask", "plot", "selection"},
    {"estimators"},
    {"storage"},
    {"explain", "quantiles"},
    {"as_grown", "reach"},
    {"copies", "devices", "export", "importance", "monotonic", "oob", "paths", "pruning"},
    {"nodes"},
    {"visiting", "voting"},
    {"inputs"},
    {"cpu", "cuda"},
    {"categories"},
    {"engine", "kernels", "sampling"},
    {"hashes", "params", "progress", "terms", "threads"},
    {"forest"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
CONFINED = {"numba": "cpu", "llvmlite": "cpu", "cupy": "cuda", "cupyx": "cuda", "cuda": "cuda"}


def imported(path: Path) -> Iterator[list[str]]:
    """Yield the parts of each name that the file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "A relative import would escape this test."
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_imports_go_downward(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    assert own in DEPTH, "Give this module a place in LAYERS."
    for library, *parts in imported(path):
        assert CONFINED.get(library, own) == own, f"Only {CONFINED[library]}/ imports {library}."
        if library == "gpuforest" and parts[:1] != [own]:
            target = parts[0] if parts and parts[0] in DEPTH else "__init__"
            assert DEPTH[target] > DEPTH[own], f"{own} imports {target}, which is not below it."
