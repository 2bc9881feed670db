"""The stand-in for CuPy computes what CuPy does, and refuses what it refuses."""

import functools
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from emulator import KernelError, emulated_cuda, stand_in

JOB = np.dtype([("source", "u8"), ("target", "u8"), ("add", "i4")], align=True)
SOURCE = """
struct Job { const int* source; int* target; int add; };
extern "C" __global__ void __launch_bounds__(64, 2) add(Job job, int n) {
    __shared__ int staged[64];
    staged[threadIdx.x] = threadIdx.x < n ? job.source[threadIdx.x] : 0;
    __syncthreads();
    if (threadIdx.x < n) atomicAdd(job.target + threadIdx.x, staged[threadIdx.x] + job.add);
}
"""


@pytest.fixture
def gpu():
    with emulated_cuda(memory_bytes=1 << 26) as machine:
        yield machine


def add_kernel():
    import cupy as cp

    return cp.RawModule(code=SOURCE).get_function("add")


def job(source, target):
    return np.array([(source.data.ptr, target.data.ptr, 7)], JOB)


def test_array_operations_match_numpy(cuda):
    import cupy as cp

    def work(xp):
        table = xp.asarray(np.arange(24.0).reshape(4, 6) % 7)
        table.T[1] = 3
        table[table > 5] *= -1
        table.sort(axis=1)
        cell = table[2, 3]
        cell += 1
        return xp.concatenate([xp.cumsum(2 - table[::-1, :2], axis=0), table[[0, 1]].T]) / cell

    assert_array_equal(cp.asnumpy(work(cp)), work(np))


def test_host_and_device_arrays_do_not_mix(cuda):
    import cupy as cp

    host, device = np.ones(3), cp.ones(3)
    for mix in [np.add, cp.add, lambda a, b: b * a, lambda a, b: cp.concatenate([a, b])]:
        with pytest.raises(TypeError):
            mix(host, device)
    with pytest.raises(TypeError):
        np.asarray(device)
    assert isinstance(device.sum(), cp.ndarray)


def test_structs_are_passed_by_value(cuda):
    import cupy as cp

    source, target = cp.arange(9, dtype=np.int32), cp.zeros(9, np.int32)
    add_kernel()((1,), (64,), (job(source, target), np.int32(9)))
    assert_array_equal(target.get(), np.arange(9) + 7)


@pytest.mark.emulated
class TestEmulatorOnly:
    def test_every_name_exists_in_cupy(self):
        import cupy

        for path, contents in stand_in.CONTENTS.items():
            module = functools.reduce(getattr, path.split(".")[1:], cupy)
            assert [name for name in contents if not hasattr(module, name)] == []
        with emulated_cuda():
            import cupy as cp

            assert not hasattr(cp, "nanpercentile")

    def test_the_real_modules_come_back(self):
        import cupy as before

        with emulated_cuda():
            import cupy as inside
        assert inside is not before
        assert sys.modules["cupy"] is before

    def test_work_is_counted(self, gpu):
        import cupy as cp

        source, target = cp.arange(9, dtype=np.int32), cp.zeros(9, np.int32)
        add_kernel()((1,), (64,), (job(source, target), np.int32(9)))
        assert int(target[:3].sum()) == 24
        assert gpu.counts == {"launches": 1, "syncs": 1, "array_ops": 3}

    def test_memory_is_capped_and_given_back(self, gpu):
        import cupy as cp

        half = cp.empty(1 << 25, np.uint8)[:1]
        with pytest.raises(cp.cuda.memory.OutOfMemoryError):
            cp.zeros((1 << 25) + 1, np.uint8)
        del half
        assert not cp.zeros((1 << 25) + 1, np.uint8).any()

    def test_a_pointer_to_a_freed_array_is_caught(self, gpu):
        import cupy as cp

        target = cp.zeros(9, np.int32)
        stale = job(cp.ones(9, np.int32), target)
        _successor = cp.ones(9, np.int32)
        with pytest.raises(KernelError, match="out-of-bounds read"):
            add_kernel()((1,), (64,), (stale, np.int32(9)))

    def test_uploaded_bytes_that_look_like_poison_are_accepted(self, gpu):
        import cupy as cp

        source, target = cp.empty(2, np.uint32), cp.zeros(2, np.uint32)
        source[0] = 0xCDCDCDCD
        source[1:].set(np.array([0xCDCDCDCD], np.uint32))
        add_kernel()((1,), (64,), (job(source, target), np.int32(2)))
        assert_array_equal(target.get(), 0xCDCDCDCD + 7)

    @pytest.mark.parametrize(
        ("grid", "block", "n", "shared_mem", "message"),
        [
            (1, 64, 0, 0, r"\[24, 4\] bytes, got \[24, 8\]"),
            (0, 64, np.int32(0), 0, "invalid grid"),
            (1, 96, np.int32(0), 0, "launch bounds"),
            (1, 64, np.int32(0), 48 << 10, "shared memory"),
        ],
    )
    def test_bad_launches_are_refused(self, gpu, grid, block, n, shared_mem, message):
        with pytest.raises(KernelError, match=message):
            add_kernel()((grid,), (block,), (np.zeros(1, JOB), n), shared_mem=shared_mem)
