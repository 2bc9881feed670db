"""Stand-ins for CuPy's streams and events, which find the faults that running later would cause.

Work is computed when it is queued, but counts as running until the host has waited for it. Each
stream has a vector clock of the work that it comes after, and each allocation remembers who used
it. So a missing wait shows every time, and not only when the timing is unlucky.
"""

import bisect
import itertools
import os
import threading
import time
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_char
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator import machine

Clock = dict[int, int]  # by stream: how many of its operations
Span = tuple[int, int]  # the first address, and the one after the last

LEGACY = 1  # what DLPack and the CUDA array interface call the null stream
WATCHED_BYTES = 1 << 20  # a kernel has written an array if it changed this first part


class StreamError(AssertionError):
    """Work that a GPU could run in another order than the program needs."""


class Use(NamedTuple):
    span: Span
    writes: bool


class Region:
    """One allocation. As in every pool, the stream that made it may reuse it once it is freed."""

    def __init__(self, start: int, size: int) -> None:
        self.start, self.stop, self.home = start, start + size, get_current_stream()
        self.device = machine.device_stack()[-1]
        self.uses: dict[int, dict[Use, tuple[int, str]]] = {}  # by stream: the last tick, and name
        with _lock:
            while _freed:
                del _regions[address := _freed.popleft()]
                del _starts[bisect.bisect_left(_starts, address)]
            bisect.insort(_starts, start)
            _regions[start] = self

    def free(self) -> None:
        """This runs in a finalizer, so its finding is raised by the next wait."""
        if running := self.conflict(self.home.next_clock(), Use((self.start, self.stop), True)):
            _findings.append(f"Memory went back to stream {self.home.ptr} while {running} uses it")
        _freed.append(self.start)

    def conflict(self, clock: Clock, mine: Use) -> str | None:
        """Describe an earlier use that the clock does not cover, and that must come first."""
        for stream, uses in self.uses.items():
            if (known := max(clock.get(stream, 0), _finished.get(stream, 0))) < _queued[stream]:
                for ((start, stop), writes), (tick, name) in uses.items():
                    overlaps = start < mine.span[1] and mine.span[0] < stop
                    if tick > known and overlaps and (writes or mine.writes):
                        return f"{name} on stream {stream}"
        return None


class Stream:
    all_blocking: ClassVar[Clock] = {}  # what the null stream waits for

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        self.ptr = 0 if null else next(_numbers)
        self.is_non_blocking = non_blocking
        self.clock: Clock = {}
        _streams[self.ptr or LEGACY] = self

    def __enter__(self) -> Self:
        _thread.stack.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _thread.stack.pop()

    def use(self) -> Self:
        _thread.stack[-1] = self
        return self

    @property
    def done(self) -> bool:
        return _is_done(self.next_clock())

    def synchronize(self) -> None:
        machine.count("syncs")
        self.finish()

    def finish(self) -> None:
        """Wait, as part of an operation that counts the wait itself."""
        _finish(self.next_clock())

    def record(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        with _lock:
            self.clock = _joined(self.clock, event.clock)

    def next_clock(self) -> Clock:
        """Return what new work comes after. The null stream and blocking ones take turns."""
        if self.is_non_blocking:
            return _joined(self.clock)
        return _joined(self.clock, Stream.null.clock if self.ptr else Stream.all_blocking)

    def queue(self, name: str, reads: Iterable[Span] = (), writes: Iterable[Span] = ()) -> None:
        uses = [Use(span, False) for span in reads] + [Use(span, True) for span in writes]
        with _lock:
            self.clock = clock = self.next_clock()
            clock[self.ptr] = _queued[self.ptr] = tick = _queued.get(self.ptr, 0) + 1
            if not self.is_non_blocking:
                Stream.all_blocking = _joined(Stream.all_blocking, clock)
            for use in uses:
                if region := _region_at(use.span[0]):
                    if region.device != (here := machine.device_stack()[-1]):
                        raise StreamError(
                            f"{name} on device {here} uses memory of device {region.device}"
                        )
                    if running := region.conflict(clock, use):
                        verb = "writes" if use.writes else "reads"
                        raise StreamError(
                            f"{name} on stream {self.ptr} {verb} memory without waiting for "
                            f"{running}"
                        )
                    region.uses.setdefault(self.ptr, {})[use] = tick, name

    def when_done(self, action: Callable[[], None]) -> None:
        """Run the action when the host has waited for all that is queued so far."""
        with _lock:
            _actions.append((self.next_clock(), action))


class Event:
    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self.time, self.clock = time.perf_counter(), {}

    @property
    def done(self) -> bool:
        return _is_done(self.clock)

    def record(self, stream: Stream | None = None) -> None:
        self.time, self.clock = time.perf_counter(), (stream or get_current_stream()).next_clock()

    def synchronize(self) -> None:
        machine.count("syncs")
        _finish(self.clock)


class PinnedMemory(bytearray):
    """Host memory that a copy reads when its turn comes, and not when it is queued."""


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stack = [Stream.null]


def get_current_stream(device_id: int = -1) -> Stream:
    return _thread.stack[-1]


def stream_named(number: int | None) -> Stream:
    """Return the stream that DLPack or the CUDA array interface means by a number."""
    return _streams[number or LEGACY]


def finish_all() -> None:
    _finish(dict(_queued))


def device_at(address: int) -> int | None:
    with _lock:
        region = _region_at(address)
    return region.device if region else None


def spans(arrays: Iterable[np.ndarray]) -> list[Span]:
    return [byte_bounds(array) for array in arrays if array.size]


def watch_source(host: np.ndarray, stream: Stream) -> None:
    """Check that pinned memory stays as it is until the copy that was just queued has run."""
    owner = host
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, PinnedMemory):
        before = host.tobytes()

        def check() -> None:
            if host.tobytes() != before:
                _findings.append(f"Pinned memory changed while stream {stream.ptr} copies it")

        stream.when_done(check)


@contextmanager
def launching(name: str, arguments: list[bytes], stream: Stream | None) -> Iterator[None]:
    """Queue the kernel that runs in the block. It reads each array that its arguments point to."""
    words = [np.frombuffer(one, np.uint64, len(one) // 8).tolist() for one in arguments]
    with _lock:
        found = {word: _region_at(word) for word in itertools.chain(*words)}
    reads = [(start, region.stop) for start, region in found.items() if region]
    before = list(map(_checksum, reads))
    yield
    writes = [span for span, was in zip(reads, before, strict=True) if _checksum(span) != was]
    (stream or get_current_stream()).queue(name, reads, writes)


def _checksum(span: Span) -> int:
    return zlib.crc32((c_char * min(span[1] - span[0], WATCHED_BYTES)).from_address(span[0]))


def _region_at(address: int) -> Region | None:
    place = bisect.bisect_right(_starts, address)
    region = _regions[_starts[place - 1]] if place else None
    return region if region and address < region.stop else None


def _joined(*clocks: Clock) -> Clock:
    """Finished work is left out, so that clocks stay short however many streams there were."""
    joined: Clock = {}
    for clock in clocks:
        for stream, tick in list(clock.items()):
            if tick > joined.get(stream, _finished.get(stream, 0)):
                joined[stream] = tick
    return joined


def _is_done(clock: Clock) -> bool:
    return all(tick <= _finished.get(stream, 0) for stream, tick in list(clock.items()))


def _finish(clock: Clock) -> None:
    with _lock:
        _finished.update(_joined(clock))
        for due in [pair for pair in _actions if _is_done(pair[0])]:
            _actions.remove(due)
            due[1]()
        if _findings:
            found, _findings[:] = _findings[0], []
            raise StreamError(found)


_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
)
_numbers = itertools.count(3)  # 1 and 2 name the default streams
_streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
_queued: Clock = {}
_finished: Clock = {}  # what the host has waited for
_actions: list[tuple[Clock, Callable[[], None]]] = []
_findings: list[str] = []
_regions: dict[int, Region] = {}
_starts: list[int] = []  # the keys of _regions, ascending
_freed: deque[int] = deque()  # those to drop: a finalizer may interrupt a search
Stream.null = Stream(null=True)
_thread = _PerThread()
