"""Device memory: how much is free, who hands it out, and when it goes back.

All of it comes from the allocator that CuPy is set to, so its limit holds. That may be CuPy's
pool, or one that cannot be asked what is free and may not pool at all, such as RMM's.
Every shortage is a MemoryError.
"""

import gc
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from types import MethodType
from typing import Any

import cupy as cp
import numpy as np

from gpuforest.model.forest import Array

IDLE_BYTES = 2**30  # stay in a pool after a call, so that a small fit needs no cudaMalloc
IDLE_SHARE = 1 / 16  # of the card, if that is less
LARGE_BYTES = 2**26  # such arrays are few, and need no pool of ours

_NO_MEMORY = 2  # the status of the runtime, and of the driver
_FINEST_PROBE = 64  # of the wanted bytes, smaller pieces than this share do not count
_PORTABLE_AND_MAPPED = 1 | 2  # flags of cudaHostAlloc
_ADVICE = "Free some, use fewer rows or pass device='cpu'."
_CUDA_ERRORS = (cp.cuda.runtime.CUDARuntimeError, cp.cuda.driver.CUDADriverError)


class _OwnPool:
    """A pool for small arrays, on top of an allocator that is not one of CuPy's pools."""

    def __init__(self, below: Callable[[int], Any]) -> None:
        self.below = below
        self.pool = cp.cuda.MemoryPool(self._ask)

    def malloc(self, size: int) -> Any:
        return self._insist(self.pool.malloc if size < LARGE_BYTES else self._ask, size)

    def unpooled(self, size: int) -> Any:
        return self._insist(self._ask, size)

    def probe(self, wanted: int) -> int:
        """Return how much of `wanted` the allocator gives, by taking it for a moment."""
        pieces, found, size = [], 0, wanted
        while found < wanted and size > wanted // _FINEST_PROBE:
            try:
                pieces.append(self._ask(size))
                found, size = found + size, min(size, wanted - found - size)
            except MemoryError:
                size //= 2
        return found

    def _insist(self, allocate: Callable[[int], Any], size: int) -> Any:
        """CuPy's pool makes room like this only for the errors of its own allocator."""
        with suppress(MemoryError):
            return allocate(size)
        self.pool.free_all_blocks()
        with suppress(MemoryError):
            return allocate(size)
        gc.collect()
        self.pool.free_all_blocks()
        return allocate(size)

    def _ask(self, size: int) -> Any:
        try:
            return self.below(size)
        except (MemoryError, *_CUDA_ERRORS) as error:
            if getattr(error, "status", _NO_MEMORY) != _NO_MEMORY:
                raise
        needed = f"One more array needs {size:,} bytes of GPU memory, and less is free."
        raise MemoryError(f"{needed} {_ADVICE}")


_own_pool = cache(_OwnPool)


def _owner() -> Any:
    """Return the CuPy pool or the _OwnPool that serves this thread."""
    allocator = cp.cuda.get_allocator()
    owner = getattr(allocator, "__self__", None)
    return owner if isinstance(owner, cp.cuda.MemoryPool | _OwnPool) else _own_pool(allocator)


def _pool() -> Any:
    owner = _owner()
    return owner.pool if isinstance(owner, _OwnPool) else owner


@contextmanager
def workspace() -> Iterator[None]:
    """Pool the block's temporaries, and give them back after it."""
    owner = _owner()
    is_own = isinstance(owner, _OwnPool)
    with cp.cuda.using_allocator(owner.malloc) if is_own else nullcontext(), giving_back():
        try:
            yield
        except (MemoryError, KeyboardInterrupt, *_CUDA_ERRORS) as error:
            traceback.clear_frames(error.__traceback__)  # they hold the temporaries
            is_cupys = isinstance(error, cp.cuda.memory.OutOfMemoryError)
            if is_cupys or getattr(error, "status", None) == _NO_MEMORY:
                raise MemoryError(f"GPU memory ran out. {_ADVICE} {error}") from error
            raise


@contextmanager
def giving_back() -> Iterator[None]:
    """Empty the pool of idle blocks, if the block made it grow and leaves much idle."""
    pool = _pool()
    before = pool.total_bytes()
    try:
        yield
    finally:
        if pool.total_bytes() != before and pool.free_bytes() > _most_idle():
            pool.free_all_blocks()


def empty_pool() -> None:
    """Give back all idle blocks, so that the next arrays are not cut from ill-fitting ones."""
    _pool().free_all_blocks()


def _most_idle() -> float:
    return min(IDLE_BYTES, IDLE_SHARE * cp.cuda.Device().mem_info[1])


@contextmanager
def lasting() -> Iterator[bool]:
    """Give arrays that outlive the call blocks of their own if the pool is large, and say if so.

    A pool cuts a new array from an idle block, and cannot give back the rest while that lives.
    """
    owner, pool = _owner(), _pool()
    is_large = pool.total_bytes() > _most_idle()
    allocator = MethodType(_new_block, pool) if owner is pool else owner.unpooled
    with cp.cuda.using_allocator(allocator) if is_large else nullcontext():
        yield is_large


def _new_block(pool: Any, size: int) -> Any:
    with cp.cuda.Stream(non_blocking=True) as stream:  # each stream has its own idle blocks
        pool.free_all_blocks(stream)  # those of a dead stream with the same address
        return pool.malloc(size)


def free_bytes(wanted: int) -> int:
    """Return how many of so many bytes can be had on the current device."""
    owner, pool = _owner(), _pool()
    idle, (free, total) = pool.free_bytes(), cp.cuda.Device().mem_info
    if owner is not pool:  # managed memory would give more than the card has
        free = owner.probe(min(wanted - idle, total))
    if limit := pool.get_limit():
        free = min(free, limit - pool.total_bytes())
    return int(min(wanted, idle + free))


def has_bytes(n_bytes: int) -> bool:
    return free_bytes(n_bytes) == n_bytes


def shortage(needed: int, purpose: str) -> MemoryError:
    return MemoryError(
        f"{purpose} needs about {needed / 2**20:,.1f} MiB of GPU memory, and "
        f"{free_bytes(needed) / 2**20:,.1f} MiB is free. {_ADVICE}"
    )


def mapped(n: int, dtype: type) -> tuple[np.ndarray, Array]:
    """Return two views of new host memory: for NumPy, and for kernels to read over the bus."""
    size = n * np.dtype(dtype).itemsize
    pinned = cp.cuda.PinnedMemory(size, _PORTABLE_AND_MAPPED)
    memory = cp.cuda.UnownedMemory(pinned.ptr, size, pinned, cp.cuda.runtime.getDevice())
    host: np.ndarray = np.frombuffer(cp.cuda.PinnedMemoryPointer(pinned, 0), dtype, n)
    return host, cp.ndarray((n,), dtype, memptr=cp.cuda.MemoryPointer(memory, 0))
