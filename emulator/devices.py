"""Stand-ins for CuPy's device and pinned buffers."""

from typing import Any, Self

from emulator import allocators, machine, memory, streams
from emulator.allocators import CUDARuntimeError


class Device:
    def __init__(self, device: Any = None) -> None:
        self.id = machine.device_stack()[-1] if device is None else int(device)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self) -> Self:
        self._check()
        machine.device_stack().append(self.id)
        return self

    def __exit__(self, *error: object) -> None:
        machine.device_stack().pop()

    def synchronize(self) -> None:
        machine.count("syncs")
        streams.finish_all()

    def use(self) -> Self:
        self._check()
        machine.device_stack()[-1] = self.id
        return self

    def _check(self) -> None:
        if not 0 <= self.id < machine.current().n_devices:
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")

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
        return max(total - allocators.card().taken_bytes, 0), total


def alloc_pinned_memory(size: int) -> bytearray:
    # CuPy's pinned pool rounds up to a power of two, and the buffer shows all of it.
    size = max(512, 1 << (int(size) - 1).bit_length())
    return streams.PinnedMemory(bytes([memory.POISON]) * size)
