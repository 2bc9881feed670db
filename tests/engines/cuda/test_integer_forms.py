"""Where a consumer card uses integers in place of float64, it gets the same bits."""

import numpy as np
import pytest

from emulator import emulated_cuda
from gpuforest.engines.cuda.runtime.sources import join_sources
from tests.engines.cuda.engines import SHRUNK, assert_parity, assert_same_bits, cuda_engine
from tests.engines.cuda.problems import RECIPES

FORMS = {
    "reals": ("u64", "u64", "f64", "to_real(a)"),
    "products": ("f64", "f64", "u32", "whole_product(a, b)"),
    "fractions": ("u32", "u32", "u32", "fraction_of(a, b)"),
    "keys": ("f64", "f64", "u64", "to_key(a)"),
}
# Whatever the card, so that a large one runs these forms too.
SOURCE = join_sources(["common/base.cuh"], {}).replace("FLOAT64 = ", "FLOAT64 = true || ")
SOURCE += '#line 1 "forms"\n' + "".join(
    f'extern "C" __global__ void {name}(const {A}* as, const {B}* bs, {Out}* out) {{'
    f"i64 i = thread_in_grid(); {A} a = as[i]; {B} b = bs[i]; out[i] = {formula}; }}\n"
    for name, (A, B, Out, formula) in FORMS.items()
)


def on_device(kernel, a, b, dtype):
    import cupy as cp

    blocks = -(-len(a) // 256)
    out = cp.empty(256 * blocks, dtype)
    given = [cp.asarray(np.resize(array, len(out))) for array in (a, b)]
    module = cp.RawModule(code=SOURCE, options=("--std=c++17", "--fmad=false"))
    module.get_function(kernel)((blocks,), (256,), (*given, out))
    return out.get()[: len(a)]


def any_size(rng, bits, n):
    """Return numbers of every length, with those next to each power of two."""
    powers = 2 ** np.arange(bits, dtype=np.uint64)
    drawn = rng.integers(2**bits, size=n, dtype=np.uint64) >> rng.integers(bits, size=n, dtype="u8")
    return np.concatenate([powers - 1, powers, powers + 1, drawn])


def test_whole_numbers_become_the_same_reals(cuda):
    n = any_size(np.random.default_rng(0), 64, 3000)
    assert_same_bits(on_device("reals", n, n, np.float64), n.astype(np.float64))


def test_products_round_twice_as_float64_does(cuda):
    """Near a half, rounding the exact product once would give another whole number."""
    rng = np.random.default_rng(0)
    span = np.append(10 ** rng.uniform(-300, 300, 2000), [1e-300, 1.7e308, *range(1, 200)])
    scale = 16383 / span
    halves = (rng.integers(2 ** rng.integers(1, 14, len(span))) + 0.5) / scale
    near = [(halves.view(np.int64) + ulps).view(np.float64) for ulps in range(-2, 3)]
    ends = [span * share for share in (0.0, -0.0, 1e-30, 1e-5, 0.5, 1, rng.random(len(span)))]
    x = np.concatenate([*near, *ends, np.full(len(span), 5e-324)])
    scale = np.resize(scale, len(x))
    assert_same_bits(on_device("products", x, scale, np.uint32), np.rint(x * scale).astype("u4"))


def test_bucket_multipliers_are_exact(cuda):
    rng = np.random.default_rng(0)
    widths = np.concatenate([any_size(rng, 32, 8000), np.arange(4000, dtype=np.uint64)])
    buckets = rng.choice(np.array([2, 3, 32, 33, 255, 256], np.uint64), len(widths))
    widths = np.maximum(widths, buckets)
    found = on_device("fractions", buckets.astype("u4"), widths.astype("u4"), np.uint32)
    assert_same_bits(found, ((buckets << 31) // widths).astype("u4"))


def test_keys_sort_as_their_numbers_and_both_zeros_share_one(cuda):
    x = np.array([-np.inf, -1, -5e-324, -0.0, 0.0, 5e-324, 1, np.inf])
    keys = on_device("keys", x, x, np.uint64)
    assert np.array_equal(keys[:, None] < keys, x[:, None] < x)


def test_entropy_is_the_same_past_the_end_of_its_lookup_table(cuda, monkeypatch):
    from gpuforest.engines.cuda.grow import batch

    monkeypatch.setattr(batch, "MOST_LOOKUP", 20)
    assert_parity(cuda_engine(**SHRUNK), RECIPES["entropy"].make(500))


@pytest.mark.emulated
@pytest.mark.parametrize("scale", [1e-320, 1e140])
def test_a_consumer_card_grows_the_same_forest_for_targets_of_any_size(scale):
    problem = RECIPES["variance"].make(500)
    targets = problem.targets._replace(values=problem.targets.values * scale)
    with emulated_cuda(arch=75):
        assert_parity(cuda_engine(small_rows=64), problem._replace(targets=targets), range(1))
