"""The emulator reports each missing wait, and accepts each way in which CUDA orders work."""

import threading

import numpy as np
import pytest

from emulator import StreamError, emulated_cuda
from emulator.foreign import ForeignArray

pytestmark = pytest.mark.emulated

COPY = 'extern "C" __global__ void copy(const int* from, int* to) { *to = *from; }'


@pytest.fixture
def cp():
    with emulated_cuda():
        import cupy

        yield cupy


def launch(cp, source, target):
    cp.RawKernel(COPY, "copy")((1,), (1,), (source, target))


READS = {
    "kernel": lambda cp, a: launch(cp, a, cp.empty(1, np.int32)),
    "function": lambda cp, a: cp.concatenate([a, a]),
    "operator": lambda cp, a: a + 1,
    "index": lambda cp, a: cp.arange(9)[a],
    "copy": lambda cp, a: cp.array(a),
}
WRITES = {
    "kernel": lambda cp, a: launch(cp, cp.full(1, 7, np.int32), a),
    "assignment": lambda cp, a: a.__setitem__(0, 7),
    "in_place": lambda cp, a: a.__iadd__(7),
    "out": lambda cp, a: cp.add(a, 7, out=a),
    "set": lambda cp, a: a.set(np.int32([7])),
}


def ready(cp):
    array = cp.zeros(1, np.int32)
    cp.cuda.Device().synchronize()
    return array


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("reads_first", [False, True])
def test_a_read_and_a_write_on_two_streams_need_an_order(cp, read, write, reads_first):
    first, second = (read, write) if reads_first else (write, read)
    array = ready(cp)
    with cp.cuda.Stream(non_blocking=True):
        first(cp, array)
    with pytest.raises(StreamError, match="without waiting"):
        second(cp, array)
    cp.cuda.Device().synchronize()


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_two_streams_may_read_at_once(cp, read):
    array = ready(cp)
    with cp.cuda.Stream(non_blocking=True) as stream:
        read(cp, array)
    assert array.get() == 0
    assert not stream.done
    stream.synchronize()


@pytest.mark.parametrize("way", ["stream", "event", "wait_event", "device", "get", "blocking"])
def test_each_way_to_wait_orders_the_work(cp, way):
    array = ready(cp)
    with cp.cuda.Stream(non_blocking=way != "blocking") as stream:
        array += 7
    {
        "stream": stream.synchronize,
        "event": stream.record().synchronize,
        "wait_event": lambda: cp.cuda.Stream.null.wait_event(stream.record()),
        "device": cp.cuda.Device().synchronize,
        "get": lambda: array.get(stream),
        "blocking": lambda: None,
    }[way]()
    assert array.get() == 7


def test_an_event_covers_only_the_work_before_it(cp):
    array = ready(cp)
    with cp.cuda.Stream(non_blocking=True) as stream:
        event = stream.record()
        array += 7
    event.synchronize()
    with pytest.raises(StreamError):
        array.get()
    stream.synchronize()


def test_each_thread_has_its_own_current_stream(cp):
    seen = []
    with cp.cuda.Stream(non_blocking=True):
        thread = threading.Thread(target=lambda: seen.append(cp.cuda.get_current_stream()))
        thread.start()
        thread.join()
    assert seen == [cp.cuda.Stream.null]


def test_another_librarys_array_must_outlive_the_work_that_reads_it(cp):
    borrowed = cp.from_dlpack(ForeignArray(np.int32([3])))
    assert (borrowed + 1).get() == 4
    borrowed + 1
    del borrowed
    with pytest.raises(StreamError, match="Memory went back"):
        cp.cuda.Device().synchronize()


def test_a_copy_to_the_host_arrives_with_the_wait(cp):
    host = cp.full(1, 7).get(blocking=False)
    assert host != 7
    cp.cuda.Stream.null.synchronize()
    assert host == 7


def test_pinned_memory_must_stay_as_it_is_until_it_is_copied(cp):
    pinned = np.frombuffer(cp.cuda.alloc_pinned_memory(4), np.int32, 1)
    cp.empty(1, np.int32).set(pinned[:1])
    pinned[0] = 7
    with pytest.raises(StreamError, match="Pinned memory changed"):
        cp.cuda.Stream.null.synchronize()
