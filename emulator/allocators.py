"""Stand-ins for the driver's, CuPy's and RMM's allocators.

They only keep the accounts. Addresses come from `memory.Arena`, which the checker watches.
"""

import bisect
import gc
import itertools
import os
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from emulator import machine, streams

PAGE_BYTES = 512  # CuPy's pool rounds sizes to this
NO_MEMORY = 2


class OutOfMemoryError(MemoryError):
    """Named as in CuPy."""


class CUDARuntimeError(RuntimeError):
    """Named as in CuPy."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class MemoryPointer(NamedTuple):
    mem: Any
    offset: int = 0


class UnownedMemory(NamedTuple):
    ptr: int
    size: int
    owner: Any
    device_id: int = -1


Allocator = Callable[[int], MemoryPointer]


class Lease:
    """Memory that goes back when the last reference to it does."""

    def __init__(self, give_back: Callable[[], object]) -> None:
        self._give_back = give_back

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():  # when the modules' names are gone
            self._give_back()


class Card:
    """The memory of one Machine, and the allocator that CuPy is set to."""

    def __init__(self, gpu: machine.Machine) -> None:
        self.gpu, self.taken_bytes, self.array_bytes = gpu, 0, 0
        self.n_mallocs = 0
        self.pool = MemoryPool(self.malloc)
        self.allocator: Allocator = self.pool.malloc

    def malloc(self, size: int) -> MemoryPointer:
        """cudaMalloc."""
        size = rounded(size)
        if self.taken_bytes + size > self.gpu.memory_bytes:
            raise CUDARuntimeError("cudaErrorMemoryAllocation: out of memory", NO_MEMORY)
        self.n_mallocs += 1
        return MemoryPointer(self._count("taken_bytes", size))

    def for_array(self, size: int) -> tuple[MemoryPointer, Lease]:
        held = get_allocator()(size), self._count("array_bytes", rounded(size))
        self.gpu.peak_bytes = max(self.gpu.peak_bytes, self.array_bytes)
        return held

    def _count(self, total: str, size: int) -> Lease:
        def add(n: int) -> None:
            with _lock:
                vars(self)[total] += n

        add(size)
        return Lease(lambda: add(-size))


@dataclass(eq=False)
class _Chunk:
    block: Any  # from the allocator below
    size: int
    stream: int
    before: "_Chunk | None" = None
    after: "_Chunk | None" = None
    is_idle: bool = False
    number: int = field(default_factory=itertools.count().__next__)

    @property
    def entry(self) -> tuple[int, int, "_Chunk"]:
        return self.size, self.number, self


class MemoryPool:
    """As CuPy's: best fit among a stream's idle chunks, which are split and merged.

    A block goes back only when all of it is idle.
    """

    def __init__(self, allocator: Allocator | None = None) -> None:
        self._allocator = allocator or card().malloc
        self._idle: dict[int, list[tuple[int, int, _Chunk]]] = defaultdict(list)
        self._returned: deque[_Chunk] = deque()  # a finalizer may interrupt a search
        self._total = self._used = self._limit = 0

    def malloc(self, size: int) -> MemoryPointer:
        size, stream = rounded(size), streams.get_current_stream().ptr
        with _lock:
            self._take_back()
            idle = self._idle[stream]
            if (place := bisect.bisect_left(idle, (size,))) < len(idle):
                chunk = idle.pop(place)[2]
                chunk.is_idle = False
                self._split(chunk, size)
            else:
                chunk = _Chunk(self._new_block(size), size, stream)
                self._total += size
            self._used += size
        return MemoryPointer(Lease(lambda: self._returned.append(chunk)))

    def free_all_blocks(self, stream: streams.Stream | None = None) -> None:
        with _lock:
            self._take_back()
            for idle in [self._idle[stream.ptr]] if stream else list(self._idle.values()):
                for *_, chunk in list(idle):
                    if not chunk.before and not chunk.after:
                        self._withdraw(chunk)
                        self._total, chunk.block = self._total - chunk.size, None

    def used_bytes(self) -> int:
        with _lock:
            self._take_back()
            return self._used

    def free_bytes(self) -> int:
        return self._total - self.used_bytes()

    def total_bytes(self) -> int:
        return self._total

    def get_limit(self) -> int:
        return self._limit

    def set_limit(self, size: int) -> None:
        self._limit = size

    def _new_block(self, size: int) -> Any:
        for make_room in (lambda: None, self.free_all_blocks, self._collect):
            make_room()
            if not self._limit or self._total + size <= self._limit:
                try:
                    return self._allocator(size).mem
                except CUDARuntimeError:  # any other error passes, RMM's among them
                    pass
        raise OutOfMemoryError(
            f"Out of memory allocating {size:,} bytes (allocated so far: {self._total:,} bytes)."
        )

    def _collect(self) -> None:
        gc.collect(1)  # CuPy collects all generations, which is slow in a long test session
        self.free_all_blocks()

    def _split(self, chunk: _Chunk, size: int) -> None:
        if chunk.size > size:
            rest = _Chunk(chunk.block, chunk.size - size, chunk.stream, chunk, chunk.after)
            if chunk.after:
                chunk.after.before = rest
            chunk.size, chunk.after = size, rest
            self._offer(rest)

    def _take_back(self) -> None:
        while self._returned:
            chunk = self._returned.popleft()
            self._used -= chunk.size
            if chunk.after and chunk.after.is_idle:
                _merge(chunk, self._withdraw(chunk.after))
            if chunk.before and chunk.before.is_idle:
                chunk = _merge(self._withdraw(chunk.before), chunk)
            self._offer(chunk)

    def _offer(self, chunk: _Chunk) -> None:
        chunk.is_idle = True
        bisect.insort(self._idle[chunk.stream], chunk.entry)

    def _withdraw(self, chunk: _Chunk) -> _Chunk:
        idle = self._idle[chunk.stream]
        del idle[bisect.bisect_left(idle, chunk.entry[:2])]
        return chunk


def _merge(first: _Chunk, second: _Chunk) -> _Chunk:
    first.size, first.after, second.block = first.size + second.size, second.after, None
    if first.after:
        first.after.before = first
    return first


def rmm_allocator(pool_bytes: int = 0) -> Allocator:
    """Return one like `rmm_cupy_allocator`: a bare function, which raises a plain MemoryError.

    With `pool_bytes`, it takes so much of the card at once, and never more or less.
    """
    below = card().malloc
    if pool_bytes:
        pool = MemoryPool()
        pool.set_limit(rounded(pool_bytes))
        first = pool.malloc(pool_bytes)
        pool.free_all_blocks = lambda: None
        del first

        def below(size: int) -> MemoryPointer:
            with streams.Stream.null:  # RMM shares its blocks among streams
                return pool.malloc(size)

    def allocate(size: int) -> MemoryPointer:
        try:
            return below(size)
        except (CUDARuntimeError, OutOfMemoryError):
            raise MemoryError("std::bad_alloc: out_of_memory: RMM failure") from None

    return allocate


def card() -> Card:
    gpu = machine.current()
    if "card" not in vars(gpu):
        vars(gpu).setdefault("card", Card(gpu))
    return vars(gpu)["card"]


def get_default_memory_pool() -> MemoryPool:
    return card().pool


def get_allocator() -> Allocator:
    return getattr(_thread, "allocator", None) or card().allocator


def set_allocator(allocator: Allocator | None = None) -> None:
    if getattr(_thread, "allocator", None):
        raise ValueError("Can't change the global allocator inside `using_allocator`")
    card().allocator = allocator or card().malloc


@contextmanager
def using_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    before, _thread.allocator = getattr(_thread, "allocator", None), allocator or card().malloc
    try:
        yield
    finally:
        _thread.allocator = before


def rounded(size: int) -> int:
    return size + -size % PAGE_BYTES


_thread = threading.local()
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
)
