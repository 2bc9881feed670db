"""Device memory: one sparse mapping, with tables from which the checker reads what is valid."""

import ctypes
import functools
import mmap
import sys
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from emulator import allocators, build, streams
from emulator.allocators import PAGE_BYTES, rounded

ARENA_BYTES = 1 << 37  # address space only
GAP_BYTES = 2048  # at least this much after each allocation belongs to none
LARGE_BYTES = 1 << 20  # from here, freed memory goes back to the system
POISON = 0xCD
MAP_NORESERVE = 0x4000
PAGE = np.dtype([("valid_bytes", "u4"), ("words", "u4")])


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _reserve(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)


class Arena:
    def __init__(self) -> None:
        self.mappings = _reserve(ARENA_BYTES), _reserve(ARENA_BYTES)
        self.data, self.unwritten = (np.frombuffer(m, np.uint8) for m in self.mappings)
        pages = np.frombuffer(_reserve(ARENA_BYTES // PAGE_BYTES * PAGE.itemsize), PAGE)
        self.valid_bytes = pages["valid_bytes"]
        self.base = address_of(self.data)
        self.top = LARGE_BYTES
        self.freed: dict[int, deque[int]] = defaultdict(deque)
        values = self.base, ARENA_BYTES, address_of(pages), address_of(self.unwritten)
        build.runtime().emu_set_memory(*map(ctypes.c_void_p, values))

    def allocate(self, size: int, poisoned: bool) -> int:
        """Return the offset of `size` bytes, which are poisoned or else zero."""
        with streams._lock:  # threads allocate at once
            start = self._find_slot(_slot_bytes(size))
        first, n_pages = start // PAGE_BYTES, rounded(size) // PAGE_BYTES
        self.valid_bytes[first : first + n_pages] = PAGE_BYTES
        self.valid_bytes[first + n_pages - 1] = size - (n_pages - 1) * PAGE_BYTES
        if poisoned or size < LARGE_BYTES:  # a large slot is zero already
            self.data[start : start + size] = POISON if poisoned else 0
            self.unwritten[start : start + size] = poisoned
        return start

    def free(self, start: int, size: int) -> None:
        self.valid_bytes[start // PAGE_BYTES : (start + rounded(size)) // PAGE_BYTES] = 0
        slot = _slot_bytes(size)
        if slot >= LARGE_BYTES:
            for mapping in self.mappings:
                mapping.madvise(mmap.MADV_DONTNEED, start, slot)
        self.freed[slot].append(start)

    def _find_slot(self, slot: int) -> int:
        # Slots rest before they are reused, so that a stale pointer finds invalid memory.
        if len(self.freed[slot]) > min(64, (1 << 28) // slot):
            return self.freed[slot].popleft()
        start = self.top + -self.top % min(slot, LARGE_BYTES)
        self.top = start + slot
        if self.top > ARENA_BYTES:
            raise MemoryError("The emulator has run out of address space.")
        return start


def _slot_bytes(size: int) -> int:
    return 1 << (size + GAP_BYTES - 1).bit_length()


@functools.cache
def arena() -> Arena:
    return Arena()


class Allocation:
    """The base object of NumPy arrays in device memory, freed when the last of them goes."""

    region: streams.Region | None = None

    def __init__(self, size: int, poisoned: bool, is_on_card: bool = True) -> None:
        self.held = is_on_card and allocators.card().for_array(size)
        start = arena().allocate(size, poisoned)
        self.release = functools.partial(arena().free, start, size)
        self.region = streams.Region(arena().base + start, size)
        data = (arena().base + start, False)
        self.__array_interface__ = {"data": data, "shape": (size,), "typestr": "|u1", "version": 3}

    def release(self) -> None:
        """Do nothing, if the allocation failed."""

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting():  # when the modules' names are gone
            return
        if self.region:
            self.region.free()
        self.release()


class PinnedMemory:
    """Host memory that kernels can read too, and that takes none of the card's."""

    def __init__(self, size: int, flags: int = 0) -> None:
        self.bytes = np.asarray(Allocation(size, poisoned=False, is_on_card=False))
        self.ptr = address_of(self.bytes)


def PinnedMemoryPointer(mem: PinnedMemory, offset: int) -> memoryview:
    return memoryview(mem.bytes[offset:])


def allocate(shape: object, dtype: object, order: str = "C", poisoned: bool = False) -> np.ndarray:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {dtype}")
    size = np.broadcast_to(False, shape).size * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype, order)
    return np.asarray(Allocation(size, poisoned)).view(dtype).reshape(shape, order=order)


def on_device(array: np.ndarray) -> bool:
    return 0 <= address_of(array) - arena().base < ARENA_BYTES


def mark_written(array: np.ndarray, key: object = ...) -> None:
    """Tell the checker that an array operation has set `array[key]`."""
    if array.size:
        dtype, offset = np.dtype(f"V{array.itemsize}"), address_of(array) - arena().base
        flags = np.ndarray(array.shape, dtype, arena().unwritten, offset, array.strides)
        flags[key] = np.zeros((), dtype)
