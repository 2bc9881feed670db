"""What is read from NVRTC, and the occupancy that follows from it."""

import pytest

from emulator import nvrtc


def test_resources_are_read_from_the_compiler():
    source = """extern "C" __global__ void reverse(int* x) {
        __shared__ int cells[100];
        cells[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = cells[99 - threadIdx.x];
    }"""
    used = nvrtc.compile_for(source, (), 90)["reverse"]
    assert (used.spilled, used.stack, used.static_shared) == (0, 0, 400)
    assert 4 <= used.registers <= 32


@pytest.mark.parametrize(
    ("threads", "n_registers", "shared", "blocks"),
    [(1024, 32, 0, 2), (1024, 33, 0, 1), (32, 16, 0, 32), (64, 96, 0, 10), (128, 32, 57_345, 3)],
)
def test_resident_blocks_on_sm_90(threads, n_registers, shared, blocks):
    assert min(nvrtc.resident_blocks(threads, n_registers, shared).values()) == blocks
