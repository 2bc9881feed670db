"""Fixtures that run one test on the CPU, on the CUDA emulator and on a real GPU."""

import functools
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from types import ModuleType

import pytest
from packaging.version import Version

ON_LINUX = sys.platform == "linux"
collect_ignore = [] if ON_LINUX else ["bench", "emulator", "engines/cuda"]  # need the emulator

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

CUDA_BACKENDS = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


@functools.cache
def has_gpu() -> bool:
    """Ask CuPy, not gpuforest: a broken engine must fail its tests rather than skip them."""
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def is_before(package: str, release: str) -> bool:
    return Version(version(package)) < Version(release)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("emulated") and not ON_LINUX:
        pytest.skip("the emulator needs Linux")
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs forks, signals or limits that Windows lacks")
    for package, oldest in (marker.args for marker in item.iter_markers("since")):
        if is_before(package, oldest):
            pytest.skip(f"needs {package} {oldest}")
    is_recent = not is_before("scikit-learn", "1.10")
    if item.get_closest_marker("skl2onnx") and is_recent and is_before("skl2onnx", "1.20.1"):
        pytest.skip("skl2onnx 1.20 cannot be imported beside scikit-learn 1.10")


def backend(name: str) -> AbstractContextManager:
    if name != "emulated":
        return nullcontext()
    from emulator import emulated_cuda

    return emulated_cuda()


@pytest.fixture(params=["cpu", *CUDA_BACKENDS])
def device(request: pytest.FixtureRequest) -> Iterator[str]:
    """The string to pass as `device=`. Import `cupy` inside the test to get the matching one."""
    with backend(request.param):
        yield "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=CUDA_BACKENDS)
def cuda(request: pytest.FixtureRequest) -> Iterator[str]:
    """Like `device`, without the CPU."""
    with backend(request.param):
        yield "cuda"


@pytest.fixture
def cudf(
    cuda: str, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[ModuleType]:
    """cuDF on a GPU that has it, or its stand-in. The test's stream is one that cuDF ignores."""
    import cupy

    from tests.inputs import cudf_stand_in

    if request.node.get_closest_marker("emulated") or not importlib.util.find_spec("cudf"):
        monkeypatch.setitem(sys.modules, "cudf", cudf_stand_in)
    cudf_stand_in.sent_to_host.clear()
    with cupy.cuda.Stream(non_blocking=True):
        yield importlib.import_module("cudf")


@pytest.fixture
def auto_prefers_gpu(monkeypatch: pytest.MonkeyPatch) -> None:
    """Make `device="auto"` try the GPU for a job of any size."""
    from gpuforest.engines import costs

    monkeypatch.setattr(costs, "STEP", costs.Seconds(1e3, 0))
    monkeypatch.setattr(costs, "WALK", costs.Seconds(1e3, 0))


@pytest.fixture(autouse=True)
def nothing_started() -> None:
    """What `device="auto"` chooses must not depend on the tests that ran before."""
    from gpuforest.engines import choice, costs

    choice.ledger, choice._auto_has_no_gpu = costs.Ledger(), False


@pytest.fixture
def size(request: pytest.FixtureRequest) -> Callable[[int, int], int]:
    """`size(full, tiny)` is `tiny` under the emulator, which is a thousand times slower."""
    is_emulated = request.node.get_closest_marker("emulated") is not None
    return lambda full, tiny: tiny if is_emulated else full


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def fast_device(request: pytest.FixtureRequest) -> str:
    """Like `device`, without the emulator: for cases that only exist at a large size."""
    return request.param
