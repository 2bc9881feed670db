"""The checker reports each planted bug at its line, and passes the repaired kernel."""

import re
from pathlib import Path

import numpy as np
import pytest

from emulator import KernelError, emulated_cuda

pytestmark = pytest.mark.emulated

SOURCE = Path(__file__).with_name("planted.cu").read_text()
# A line of planted.cu that ends in "// kernel: finding" is where that kernel's bug must show.
PLANTED = {
    match[1]: (match[2], number)
    for number, line in enumerate(SOURCE.splitlines(), 1)
    if (match := re.search(r"[;}] +// (\w+): (.+)$", line))
}


def launch(name: str, bug: bool, seed: int = 0) -> None:
    with emulated_cuda(seed=seed):
        import cupy as cp

        kernel = cp.RawModule(code=f'#line 1 "planted.cu"\n{SOURCE}').get_function(name)
        data, fresh = cp.zeros(128, np.int32), cp.empty(128, np.int32)
        fresh[:127] = 1
        kernel((2,), (64,), (data, fresh, np.int32(bug)), shared_mem=256)


def test_every_kernel_has_a_planted_bug():
    assert set(PLANTED) == set(re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.M))


@pytest.mark.parametrize("name", PLANTED)
def test_bug_is_reported_at_its_line_in_any_thread_order(name):
    finding, line = PLANTED[name]
    for seed in range(4):
        launch(name, bug=False, seed=seed)
        with pytest.raises(KernelError, match=rf"{finding}.* planted\.cu:{line}\b"):
            launch(name, bug=True, seed=seed)
