"""Resolves the kernels' includes, because CuPy's disk cache would ignore a change in one."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files

_INCLUDE = re.compile(r'^#include (?:"(.+)"|(\w+))$', re.M)


def join_sources(names: Iterable[str], defines: Mapping[str, object]) -> str:
    """Return these files of kernels/ as one text: each once, after all that it includes.

    `#include NAME` takes the path from a macro. Every line keeps its file and its number.
    """
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in texts:
            text = files("gpuforest.kernels").joinpath(name).read_text(encoding="utf-8")
            for path, macro in _INCLUDE.findall(text):
                add(path or str(defines[macro]))
            texts[name] = _INCLUDE.sub("", text)

    for name in names:
        add(name)
    return "".join(f'#line 1 "{name}"\n{text}' for name, text in texts.items())
