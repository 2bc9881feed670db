"""Reads struct layouts and kernel signatures out of the CUDA sources, so they are written once."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

SCALARS = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind, sizes in {"i": (1, 4, 8), "u": (1, 2, 4, 8), "f": (4, 8)}.items()
    for size in sizes
}
POINTER = np.dtype(np.uint64)

_STRUCT = re.compile(r"struct (?:__align__\(\d+\) )?(\w+) \{([^{}()]*)\};")
_KERNEL = re.compile(r"__global__ void\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)\(([^)]*)\)")
_ALIAS = re.compile(r"using (\w+) = ([A-Z_]+);")
_VARIABLE = re.compile(r"(?:const )?(\w+)(\*?) (\w+)(?:\[(\d+)\])?")


class Variable(NamedTuple):
    """A struct's field or a kernel's parameter."""

    name: str
    type: str  # a key of SCALARS or a struct's name; for a pointer, what it points to
    is_pointer: bool
    shape: tuple[int, ...]


class Declarations:
    """The plain structs (data only) and the kernels of one source, under some macro values."""

    def __init__(self, source: str, defines: Mapping[str, object]) -> None:
        code = re.sub(r"//.*", "", source)
        self._aliases = {name: str(defines[macro]) for name, macro in _ALIAS.findall(code)}
        self.structs = {name: self._variables(body) for name, body in _STRUCT.findall(code)}
        self.kernels = {name: self._variables(body) for name, body in _KERNEL.findall(code)}
        self._dtypes: dict[str, np.dtype] = dict(SCALARS)

    def dtype(self, type_name: str) -> np.dtype:
        """Return the layout of a scalar type or a struct."""
        name = self._aliases.get(type_name, type_name)
        if name not in self._dtypes:
            fields = [
                (field.name, POINTER if field.is_pointer else self.dtype(field.type), field.shape)
                for field in self.structs[name]
            ]
            self._dtypes[name] = np.dtype(fields, align=True)
        return self._dtypes[name]

    def _variables(self, text: str) -> list[Variable]:
        return [
            Variable(name, self._aliases.get(kind, kind), bool(star), (int(n),) if n else ())
            for kind, star, name, n in _VARIABLE.findall(text)
        ]
