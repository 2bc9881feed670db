"""Imports go one way, each compiler stays inside its engine, and folders stay small."""

import ast
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "gpuforest"
SOURCES = sorted(PACKAGE.rglob("*.py"))

# A module belongs to its longest prefix here. It may import its own part, and the layers below.
LAYERS = [
    {"__main__"},
    {"cli"},
    {""},
    {"interop", "released_pickles"},
    {"dask", "plot"},
    {"estimators"},
    {"storage"},
    {"explain"},
    {"export", "training"},
    {"model"},
    {"inputs"},
    {"engines.choice"},
    {"engines.devices"},
    {"engines.cpu", "engines.cuda"},
    {"engines", "kernels"},
    {"model.forest", "runtime"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
CONFINED = {"numba": "cpu", "llvmlite": "cpu", "cupy": "cuda", "cupyx": "cuda", "cuda": "cuda"}


def part_of(names: list[str]) -> str:
    prefixes = (".".join(names[:n]) for n in range(len(names), -1, -1))
    return next(prefix for prefix in prefixes if prefix in DEPTH)


def imported(path: Path) -> Iterator[list[str]]:
    """Yield the parts of each name that the file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "A relative import would escape this test."
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_go_downward():
    faults = []
    for path in SOURCES:
        own = part_of(list(path.relative_to(PACKAGE).with_suffix("").parts))
        assert own or path == PACKAGE / "__init__.py", f"Give {path} a place in LAYERS."
        for library, *names in imported(path):
            is_confined = library in CONFINED and own != f"engines.{CONFINED[library]}"
            other = part_of(names) if library == "gpuforest" else own
            if is_confined or (other != own and DEPTH[other] <= DEPTH[own]):
                faults.append(f"{path.relative_to(PACKAGE)} imports {library}.{'.'.join(names)}")
    assert not faults


def test_folders_stay_small():
    kernels = PACKAGE.with_name("kernels").rglob("*.cu*")
    sizes = Counter(path.parent for path in [*SOURCES, *kernels])
    assert sizes[PACKAGE] <= 4
    assert not [folder for folder, size in sizes.items() if size > 15]


def test_no_two_public_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SOURCES)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1 and name[0] != "_"]
