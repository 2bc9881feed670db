"""Reads struct layouts and kernel signatures out of the CUDA sources, so they are written once.

Whatever it cannot read exactly is an error, since a guess would corrupt memory in silence.
"""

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

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_ALIAS = re.compile(r"^using (\w+) = ([A-Z_]+);", re.M)
# A definition, as far as its first closing brace and the rest of that line.
_ANY_STRUCT = re.compile(r"(?:template\s*<[^{};]*>\s*)?\bstruct [^{;]*\{[^}]*\}.*")
_STRUCT_NAME = re.compile(r"struct (?:\w+\(.*\) )?(\w+)")
_STRUCT = re.compile(r"struct (?:__align__\((\d+)\) )?\w+ \{([^{]*;)\s*\};\s*")
_ANY_KERNEL = re.compile(r"__global__[^{;]*")
_KERNEL = re.compile(r"__global__ void\s+(?:__launch_bounds__\([^()]*\)\s+)?(\w+)\(([^()]*)\)\s*")
_VARIABLE = re.compile(r"(?:const )?(\w+)(\*?) (\w+)(?:\[([1-9]\d*)\])?")


class Variable(NamedTuple):
    """A struct's field or a kernel's parameter."""

    name: str
    type: str  # a key of SCALARS or a struct's name; for a pointer, what it points to
    is_pointer: bool
    shape: tuple[int, ...]


class StructLayout(NamedTuple):
    fields: dict[str, Variable]
    dtype: np.dtype
    alignment: int


class Declarations:
    """The kernels and structs of one source, under some macro values.

    A struct is read when it is first asked for, so those of the device alone may be any C++.
    """

    def __init__(self, source: str, defines: Mapping[str, object]) -> None:
        code = _COMMENT.sub(" ", source)
        self._aliases = {name: str(defines[macro]) for name, macro in _ALIAS.findall(code)}
        self._structs: dict[str, list[str]] = {}
        for text in _ANY_STRUCT.findall(code):
            for name in _STRUCT_NAME.findall(text)[:1]:
                self._structs.setdefault(name, []).append(text)
        self._layouts: dict[str, StructLayout] = {}
        self.kernels: dict[str, list[Variable]] = {}
        for text in _ANY_KERNEL.findall(code):
            self._read_kernel(text)

    def layout(self, type_name: str) -> StructLayout:
        """Return a struct's fields, and where the compiler puts them."""
        name = self._aliases.get(type_name, type_name)
        if name not in self._layouts:
            self._layouts[name] = self._read_struct(name)
        return self._layouts[name]

    def _read_kernel(self, text: str) -> None:
        if not (found := _KERNEL.fullmatch(text)):
            raise _unreadable(text, "Write `__global__ void name(parameters)`.")
        if (name := found[1]) in self.kernels:
            raise _unreadable(text, "Declare a kernel only once.")
        self.kernels[name] = [self._variable(p, name) for p in found[2].split(",") if found[2]]
        if any(parameter.shape for parameter in self.kernels[name]):
            raise _unreadable(text, "Pass an array as a pointer.")

    def _read_struct(self, name: str) -> StructLayout:
        texts = self._structs.get(name, [])
        if len(texts) != 1:
            raise TypeError(f"The source defines struct {name} {len(texts)} times, and not once.")
        if not (found := _STRUCT.fullmatch(texts[0])):
            raise _unreadable(texts[0], "A struct that the host uses must be plain fields.")
        fields = [self._variable(text, name) for text in found[2].split(";")[:-1]]
        places, end, alignment = {}, 0, int(found[1] or 1)
        for field in fields:
            if field.is_pointer or field.type in SCALARS:
                item = POINTER if field.is_pointer else SCALARS[field.type]
                step = item.itemsize
            else:
                _, item, step = self.layout(field.type)
            dtype, offset = np.dtype((item, field.shape)), end + -end % step
            places[field.name] = dtype, offset
            end, alignment = offset + dtype.itemsize, max(alignment, step)
        formats, offsets = zip(*places.values(), strict=True)
        size = end + -end % alignment
        dtype = np.dtype(
            {"names": [*places], "formats": formats, "offsets": offsets, "itemsize": size}
        )
        return StructLayout({field.name: field for field in fields}, dtype, alignment)

    def _variable(self, text: str, owner: str) -> Variable:
        if not (found := _VARIABLE.fullmatch(" ".join(text.split()))):
            advice = "declare one name at a time, as `type name`, `type* name` or `type name[8]`"
            raise _unreadable(text, f"In {owner}, {advice}.")
        kind, star, name, length = found.groups()
        kind = self._aliases.get(kind, kind)
        if kind not in SCALARS and kind not in self._structs:
            raise _unreadable(text, f"In {owner}, use a struct or one of {', '.join(SCALARS)}.")
        return Variable(name, kind, bool(star), (int(length),) if length else ())


def _unreadable(text: str, advice: str) -> TypeError:
    return TypeError(f"Cannot read `{' '.join(text.split())}`. {advice}")
