"""Stand-ins for CuPy's device, stream and memory pool. All work is done when it is queued."""

import time
from typing import Any, Self

from emulator import machine, memory


class CUDARuntimeError(RuntimeError):
    """Named as in CuPy."""


class Current:
    """Something that `with` and `use` make current. There is only ever one of its kind."""

    def __enter__(self) -> Self:
        return self.use()

    def __exit__(self, *error: object) -> None:
        pass

    def use(self) -> Self:
        return self

    def synchronize(self) -> None:
        machine.count("syncs")


class Device(Current):
    def __init__(self, device: Any = None) -> None:
        self.id = int(device or 0)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def use(self) -> Self:
        if self.id != 0:
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        return self

    @property
    def compute_capability(self) -> str:
        return str(machine.current().arch)

    @property
    def attributes(self) -> dict[str, int]:
        per_block, per_multiprocessor = machine.SHARED_BYTES[machine.current().arch]
        return {
            "MultiProcessorCount": 2,
            "MaxSharedMemoryPerBlock": machine.DEFAULT_SHARED_BYTES,
            "MaxSharedMemoryPerBlockOptin": per_block,
            "MaxSharedMemoryPerMultiprocessor": per_multiprocessor,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": 2048,
            "L2CacheSize": 1 << 20,
            "WarpSize": 32,
        }

    @property
    def mem_info(self) -> tuple[int, int]:
        total = machine.current().memory_bytes
        return max(total - memory.arena().used_bytes, 0), total


class Event:
    done = True

    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self.time = time.perf_counter()

    def record(self, stream: "Stream | None" = None) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        machine.count("syncs")


class Stream(Current):
    done = True
    ptr = 0

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        pass


Stream.null = Stream(null=True)


class MemoryPool:
    """Keeps no freed blocks."""

    def used_bytes(self) -> int:
        return memory.arena().used_bytes

    def free_bytes(self) -> int:
        return 0

    def total_bytes(self) -> int:
        return self.used_bytes()

    def get_limit(self) -> int:
        return 0

    def free_all_blocks(self) -> None:
        pass


def alloc_pinned_memory(size: int) -> bytearray:
    # CuPy's pinned pool rounds up to a power of two, and the buffer shows all of it.
    return bytearray([memory.POISON]) * max(512, 1 << (int(size) - 1).bit_length())
