"""What native/counter.cpp counts in a launch. docs/testing.md defines the events."""

import ctypes
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from emulator import build

# Twin of Site in native/runtime.h.
EVENTS = (
    *("sectors_read", "sectors_written", "distinct_read", "distinct_written"),
    *("global_requests", "shared_requests", "idle_lanes"),
    *("global_atomics", "shared_atomics", "barriers", "warp_ops"),
)


class Site(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in ("code", *EVENTS))


class CountedLaunch(NamedTuple):
    kernel: str
    module: Any  # the RawModule
    threads: int  # per block
    dynamic_shared: int  # bytes
    syncs_before: int  # the machine's count at the launch
    lines: dict[str, Counter[str]]  # events by "file:line < the line it is inlined into < ..."

    @property
    def total(self) -> Counter[str]:
        return sum(self.lines.values(), Counter())


def by_line(library: Path, sites: Sequence[Site]) -> dict[str, Counter[str]]:
    lines: dict[str, Counter[str]] = defaultdict(Counter)
    places = build.locate(library, [site.code for site in sites]) if sites else []
    for place, site in zip(places, sites, strict=True):
        lines[place] += Counter({event: getattr(site, event) for event in EVENTS})
    return dict(lines)


def idle_share(events: Counter[str]) -> float:
    """Return the share of lanes that take no part in their warp's memory requests."""
    return events["idle_lanes"] / max(
        32 * (events["global_requests"] + events["shared_requests"]), 1
    )
