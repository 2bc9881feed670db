"""Several emulated devices keep their memory apart."""

import pytest

from emulator import StreamError, emulated_cuda

pytestmark = pytest.mark.emulated


def test_work_may_use_only_the_memory_of_the_current_device():
    with emulated_cuda(n_devices=2):
        import cupy

        with cupy.cuda.Device(1):
            far = cupy.arange(4)
        assert (far[1:].device.id, cupy.cuda.runtime.getDevice()) == (1, 0)
        with pytest.raises(StreamError, match="on device 0 uses memory of device 1"):
            far + 1
        near = cupy.asarray(far) + 1
        assert (near.device.id, near.tolist(), far.get().tolist()) == (
            0,
            [1, 2, 3, 4],
            [0, 1, 2, 3],
        )
        with pytest.raises(RuntimeError, match="invalid device"):
            cupy.cuda.Device(2).use()
