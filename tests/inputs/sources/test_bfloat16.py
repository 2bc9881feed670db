"""bfloat16 gives the forest of the same values in float32."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

from gpuforest import RandomForestRegressor


class Tensor:
    """As PyTorch's bfloat16 tensors: NumPy cannot read one, and its dtype is not NumPy's."""

    class Dtype:
        def __repr__(self):
            return "torch.bfloat16"

    def __init__(self, inner):
        self._inner, self.dtype = inner, self.Dtype()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Got unsupported ScalarType BFloat16")

    def __dlpack__(self, **options):
        return self._inner.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._inner.__dlpack_device__()

    def float(self):
        return self._inner.astype(np.float32)


def assert_reads_as_float32(place, to_host):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((24, 3)) * [1, 1e30, 1e-30]).astype(bfloat16)  # past float16's range
    narrow = X, X[:, 0], np.abs(X[:, 0])
    wide = [one.astype(np.float32) for one in narrow]
    expected = RandomForestRegressor(2, max_depth=2, random_state=0, device="cpu").fit(*wide)
    forest = RandomForestRegressor(2, max_depth=2, random_state=0).fit(*map(place, narrow))
    assert_array_equal(to_host(forest.predict(place(X))), expected.predict(wide[0]))
    assert forest.score(*map(place, narrow)) == expected.score(*wide)


@pytest.mark.parametrize("library", [np.asarray, Tensor], ids=["numpy", "torch"])
def test_on_the_host(library):
    assert_reads_as_float32(library, np.asarray)


@pytest.mark.emulated
@pytest.mark.parametrize("library", [lambda array: array, Tensor], ids=["jax", "torch"])
def test_on_the_device(library):
    from emulator import emulated_cuda
    from emulator.foreign import ForeignArray

    with emulated_cuda():
        assert_reads_as_float32(lambda one: library(ForeignArray(one)), lambda one: one.get())
