"""Refuse what cannot fit in host memory. Linux grants the request, and kills the process later."""

import math
from pathlib import Path

UNCHECKED_BYTES = 2**26  # smaller requests are not worth reading the system's files for
MEMINFO = Path("/proc/meminfo")
CGROUP = Path("/sys/fs/cgroup")

# For each version of control groups: the limit, the statistics, and what cannot be reclaimed.
_CGROUP_FILES = [
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
]


def require_memory(needed: int, purpose: str, advice: str) -> None:
    """Raise a MemoryError that states the need, unless this many more bytes are free."""
    if needed >= UNCHECKED_BYTES and needed > (free := free_bytes()):
        raise MemoryError(
            f"{purpose} needs about {needed / 2**30:,.2f} GiB of memory, and "
            f"{free / 2**30:,.2f} GiB is free. {advice}"
        )


def free_bytes() -> float:
    """Return what the machine and the container allow, swap included; infinity if unknown."""
    machine = _read_fields(MEMINFO)
    room = [machine.get("MemAvailable:", math.inf) * 1024]
    for limit_file, statistics, used in _CGROUP_FILES:
        if (limit := _read(CGROUP / limit_file).strip()).isdecimal():
            room.append(int(limit) - _read_fields(CGROUP / statistics).get(used, 0))
    return min(room) + machine.get("SwapFree:", 0) * 1024


def _read_fields(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, _read(path).splitlines())}


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
