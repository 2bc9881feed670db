"""How this package compiles: the decorators, and a disk cache that is safe to share."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps
from numba.core.types import unliteral

F = TypeVar("F", bound=Callable[..., Any])

# Code that allocates nothing needs no reference counts, which are slow to compile and to run.
BARE: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

_PACKAGE = Path(__file__).parents[3]
_IMPORT = re.compile(rb"^from gpuforest([\w.]*) import ([\w, ]*)", re.MULTILINE)


def compiled(function: F) -> F:
    """Compile at the first call, without the GIL, and keep the result on disk if possible."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = disk_cache(function)
    return cast(F, dispatcher)


def inner(function: F) -> F:
    """Compile into its callers. Only compiled code can call it, and it cannot allocate."""
    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    dispatcher = numba.njit(**options, **BARE)(function)
    # Left alone, Numba compiles the function anew for each constant that it is given.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return cast(F, dispatcher)


def disk_cache(function: Callable[..., Any]) -> Any:
    """Return the function's cache, which keeps nothing where no folder is writable."""
    try:
        return _Cache(function)
    except (RuntimeError, OSError):
        return NullCache()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Closures of one function are compiled apart, with what they hold as constants.
        constants = repr([cell.cell_contents for cell in function.__closure__ or ()])
        stem = Path(self.cache_path, f"{self._impl.filename_base}.{_digest(constants)}")
        self._cache_file = _CacheFiles(stem, _stamp(Path(function.__code__.co_filename)))

    def _guard_against_spurious_io_errors(self) -> Any:
        return contextlib.suppress(OSError, EOFError, pickle.UnpicklingError)


class _CacheFiles:
    """One file per signature. Numba's own index can mix them up when processes race."""

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self.stem = stem
        self.stamp = stamp

    def load(self, key: tuple[Any, ...]) -> Any:
        content = self._path(key).read_bytes()
        return pickle.loads(content[len(self.stamp) :]) if content.startswith(self.stamp) else None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        draft = Path(f"{self.stem}.{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self.stamp + dumps(data))
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature_and_processor = repr(key[:2])
        return Path(f"{self.stem}.{_digest(signature_and_processor)}.nbc")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def _stamp(path: Path) -> bytes:
    """Hash a file and all it imports from this package. Numba looks at the one file only."""
    digest = hashlib.sha256(numba.__version__.encode())
    paths = [path]
    for each in paths:
        source, imported = _read(each)
        digest.update(source)
        paths.extend(other for other in imported if other not in paths)
    return digest.digest()


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    candidates = []
    for module, names in _IMPORT.findall(source):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        candidates.append(base.with_suffix(".py"))
        candidates += [base / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
    return source, [candidate for candidate in candidates if candidate.is_file()]
