"""The counter gives what was worked out by hand for the kernels of counted.cu."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from emulator import emulated_cuda
from emulator.counting import idle_share

pytestmark = pytest.mark.emulated

SOURCE = Path(__file__).with_name("counted.cu").read_text()


def traffic(read, written, requests, distinct=None, **others):
    """Unless told otherwise, no sector is touched twice."""
    distinct_read, distinct_written = distinct or (read, written)
    return Counter(
        sectors_read=read,
        sectors_written=written,
        distinct_read=distinct_read,
        distinct_written=distinct_written,
        global_requests=requests,
        **others,
    )


# For two warps. A warp's 32 neighbouring ints fill four sectors.
EXPECTED = {
    "coalesced": traffic(8, 8, requests=4),
    "shifted": traffic(10, 8, requests=4, distinct=(9, 8)),
    "strided": traffic(64, 16, requests=4),
    "broadcast": traffic(2, 8, requests=4, distinct=(1, 8)),
    "half_idle": traffic(4, 4, requests=4, idle_lanes=4 * 16),
    "vector": traffic(32, 8, requests=4),
    "wide_struct": traffic(3 * 64, 3 * 64, requests=12, distinct=(96, 96)),
    "two_callers": traffic(16, 8, requests=6, idle_lanes=4 * 16),
    "alternating": traffic(16, 8, requests=10, idle_lanes=8 * 16),
    "uneven_loops": traffic(32, 16, requests=16, idle_lanes=8 * 16),
    "early_exit": traffic(16, 8, requests=8, idle_lanes=4 * 16),
    "atomics": traffic(
        *(0, 10, 4, (0, 9)),
        shared_requests=6,
        idle_lanes=2 * (24 + 30),
        shared_atomics=16,
        global_atomics=4,
        barriers=2,
    ),
    "shuffles": traffic(8, 8, requests=4, warp_ops=12),
    "two_spaces": traffic(0, 2, requests=2, shared_requests=2, idle_lanes=2 * (24 + 8)),
}


def count(name, blocks=1, **settings):
    with emulated_cuda(**{"counting": True, **settings}) as gpu:
        import cupy as cp

        kernel = cp.RawModule(code=f'#line 1 "counted.cu"\n{SOURCE}').get_function(name)
        kernel((blocks,), (64,), (cp.zeros(1024, np.int32), cp.zeros(1024, np.int32)))
    return gpu.counted


def line_of(text):
    return f"counted.cu:{SOURCE[: SOURCE.index(text)].count(chr(10)) + 1}"


def test_every_kernel_has_expected_counts():
    assert set(EXPECTED) == set(re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.M))


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_are_right_in_any_thread_order(name):
    for seed in range(2):
        (launch,) = count(name, seed=seed, check=bool(seed))
        assert launch.total == EXPECTED[name]


def test_blocks_add_up_but_share_their_distinct_sectors():
    (launch,) = count("coalesced", blocks=3, check=False)
    assert launch.total == traffic(24, 24, requests=12, distinct=(8, 8))


def test_half_a_warp_idle_is_a_share_of_one_half():
    assert idle_share(count("half_idle")[0].total) == 0.5


def test_counts_are_kept_by_line_and_caller():
    (launch,) = count("two_callers")
    read = {place: events["sectors_read"] for place, events in launch.lines.items()}
    assert read == {
        f"{line_of('int fetch')} < {line_of('fetch(in, ME);')}": 8,
        f"{line_of('int fetch')} < {line_of('fetch(in, ME + 64);')}": 8,
        line_of("out[ME] = sum;"): 0,
    }
