"""How this package compiles: the decorators, and a disk cache that is safe to share.

Every use of a private API of Numba is here, so that a new release can break only this file.
"""

import contextlib
import functools
import gc
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba import _dynfunc  # type: ignore[attr-defined]
from numba.core import typed_passes, untyped_passes
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types import Function, VarArg, unliteral
from numba.core.typing import templates
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., Any])

# Code that allocates nothing needs no reference counts, which are slow to compile and to run.
_BARE: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
# Nor has it any use for the passes that rewrite expressions on arrays and comprehensions.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
)
_NOTICE = "gpuforest is compiling code for this processor, which takes a few seconds. "
_KEPT = "Later runs reuse it."
_NOT_KEPT = "To keep it for later runs, set NUMBA_CACHE_DIR to a writable folder."

_PACKAGE = Path(__file__).parents[3]
_IMPORT = re.compile(rb"^from gpuforest([\w.]*) import ([\w, ]*)", re.MULTILINE)


def compiled(function: F) -> F:
    """Compile at the first call, without the GIL, and keep the result on disk if possible."""
    options: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options, pipeline_class=_Compiler)(function)
    dispatcher._cache = _disk_cache(function)
    return cast(F, dispatcher)


def inner(function: F) -> F:
    """Compile into its callers. Only compiled code can call it, and it cannot allocate."""
    options: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    dispatcher = numba.njit(**options, **_BARE, pipeline_class=_InnerCompiler)(function)
    # Left alone, Numba compiles the function anew for each constant that it is given.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return cast(F, dispatcher)


def c_function(function: Callable[[Any], None], argument: Any) -> Any:
    """Compile a C function of one argument, or load it from disk. It must not allocate."""
    with global_compiler_lock:  # threads that ask at once share one compilation
        return _c_function(function, argument)


@functools.cache
def _c_function(function: Callable[[Any], None], argument: Any) -> Any:
    signature = (argument,), numba.types.void
    native: Any = CFunc(function, signature, {}, dict(_BARE), pipeline_class=_BareCompiler)
    native._cache = _disk_cache(function)
    native.compile()
    return native


def define(function: Any, result: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    """Teach Numba a function. `result` maps argument types to the result type, or to None."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            kinds = [unliteral(arg) for arg in args]
            kind = result(*kinds)
            return None if kind is None else kind(*kinds)

    templates.infer_global(function, Function(Template))
    if function.__module__ != "_operator":
        lower_builtin(function, VarArg(numba.types.Any))(lower)
    return function


def define_fields(kinds: type, load: Callable[..., Any], store: Callable[..., Any]) -> None:
    """Teach Numba the attributes of a class of types, each of which lists them in `fields`."""

    class Template(templates.AttributeTemplate):
        key = kinds

        def generic_resolve(self, kind: Any, name: str) -> Any:  # type: ignore[override]
            return kind.fields.get(name)

    templates.infer_getattr(Template)
    lower_getattr_generic(kinds)(load)
    lower_setattr_generic(kinds)(store)


def unify(*scalars: Any) -> Any:
    """Return the type that holds them all."""
    return cpu_target.typing_context.unify_types(*scalars)


def has_avx2() -> bool:
    """Return whether the processor that Numba compiles for has it."""
    return "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2]


class _Compiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        with _without_collecting():
            result = super().compile_extra(func)
        # Saving would turn this listing of the typed code into text, which nothing reads.
        return result._replace(type_annotation=None)


class _BareCompiler(_Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [one for one in pipeline.passes if one[0] not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class _InnerCompiler(_BareCompiler):
    """Makes no machine code, as the callers take the function's LLVM code."""

    def compile_extra(self, func: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(func.__qualname__)

        def finish() -> None:
            library._finalize_dynamic_globals()
            library._finalized = True

        def entry_point(_: Any, description: Any, environment: Any) -> Any:
            """Numba knows each compiled function by this object, which is never called."""
            module = description.lookup_module()
            return _dynfunc.make_function(module, func.__name__, "", 0, environment, (library,))

        library._finalize_final_module, self.state.library = finish, library
        self.state.targetctx.get_executable = entry_point  # of this function's own context
        return super().compile_extra(func)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Python's search for cycles would walk all of Numba and scikit-learn again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _announce(outlook: str) -> None:
    """Tell a person at a terminal, once, why the call waits."""
    if sys.stderr and sys.stderr.isatty():
        from tqdm import tqdm  # which writes above any progress bar

        tqdm.write(_NOTICE + outlook, sys.stderr)


def _disk_cache(function: Callable[..., Any]) -> Any:
    """Return the function's cache, which keeps nothing where no folder is writable."""
    try:
        return _Cache(function)
    except (RuntimeError, OSError):
        return _NoCache()


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce(_NOT_KEPT)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Closures of one function are compiled apart, with the constants and code that they hold.
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        held = [getattr(each, "py_func", each) for each in cells]
        code: list[Any] = [function, *(each for each in held if isinstance(each, FunctionType))]
        names = [(x.__module__, x.__qualname__) if isinstance(x, FunctionType) else x for x in held]
        stem = Path(self.cache_path, f"{self._impl.filename_base}.{_digest(repr(names))}")
        self._cache_file = _CacheFiles(stem, _stamp(*(Path(f.__code__.co_filename) for f in code)))
        if held:  # nor may their symbols clash, when they come from different processes
            function.__qualname__ += f"_{stem.suffix[1:]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, which takes 0.2 s.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        _announce(_KEPT)
        return None

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return signature, codegen.magic_tuple()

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
        return Path(f"{self.stem}.{_digest(repr(key))}.nbc")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def _stamp(*files: Path) -> bytes:
    """Hash files and all they import from this package. Numba looks at the one file only."""
    digest = hashlib.sha256(numba.__version__.encode())
    paths = list(files)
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
