"""What Python puts in a struct is what compiled code reads, and anything else is refused."""

import gc
import weakref

import numpy as np
import pytest

from gpuforest.engines.cpu.compiler.structs import (
    Bytes,
    Floats,
    Int32Rows,
    Int32s,
    Part,
    Strided,
    Struct,
    run,
    struct,
)

TABLE = np.arange(12, dtype=np.int32).reshape(3, 4)


@struct
class Terms(Struct):
    n: int
    values: Floats


@struct
class Sum(Struct):
    total: float
    terms: Part[Terms]
    n_calls: int
    counts: Int32s
    rows: Int32Rows
    packed: Bytes
    table: Strided
    other: Terms


def add_up(s: Sum) -> None:
    for i in range(s.terms.n):
        s.total += s.terms.values[i]
    s.terms.n = 0
    s.n_calls += 1


def test_a_part_lies_inside_its_owner_and_a_copy_has_its_own():
    original = Sum(total=0.5)
    original.terms.n, original.terms.values = 3, np.array([1.0, 2.0, 4.0])
    copy = original.copy()
    original.terms.values = np.zeros(3)
    run(add_up, copy)
    assert (copy.total, copy.terms.n, copy.n_calls) == (7.5, 0, 1)
    assert (original.total, original.terms.n, original.n_calls) == (0.5, 3, 0)


def test_an_array_lives_as_long_as_its_struct_and_no_longer():
    s = Sum()
    s.terms.values = np.zeros(3)
    array = weakref.ref(s.terms.values)
    gc.disable()
    try:
        assert array() is not None
        del s
        assert array() is None
    finally:
        gc.enable()


def test_an_unknown_field_is_refused():
    with pytest.raises(AttributeError, match="n_clals"):
        Sum(n_clals=5)
    for s in (Sum(), Sum().terms, Sum().copy()):
        with pytest.raises(AttributeError, match="n_rwos"):
            s.n_rwos = 5


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("n_calls", 2.0, TypeError, "float"),
        ("n_calls", np.float32(2), TypeError, "float"),
        ("counts", TABLE.astype(np.int64), TypeError, "Sum.counts .* of int32 .* not of int64"),
        ("counts", TABLE.astype(np.float32), TypeError, "not of float32"),
        ("counts", TABLE.astype(TABLE.dtype.newbyteorder()), TypeError, "not of .i4"),
        ("counts", [1, 2], TypeError, "not list"),
        ("counts", TABLE[:, 0], ValueError, r"in C order, not with strides \(16,\)"),
        ("counts", TABLE[:, :2], ValueError, "in C order"),
        ("counts", TABLE.T, ValueError, "in C order"),
        ("packed", TABLE[::2], ValueError, "in C order"),
        ("rows", TABLE[:, ::2], ValueError, "contiguous rows"),
        ("rows", TABLE[:, 0], ValueError, "contiguous rows"),
        ("other", Sum(), TypeError, "takes a Terms"),
        ("other", Sum.array(2), TypeError, "takes a Terms"),
        ("terms", Terms(), AttributeError, "no setter"),
    ],
)
def test_a_value_of_another_kind_is_refused(field, value, error, message):
    with pytest.raises(error, match=message):
        Sum(**{field: value})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("counts", TABLE.view(np.uint32)),
        ("rows", TABLE[:, 1:3]),
        ("packed", TABLE),
        ("table", TABLE.T[::-1]),
        ("other", Terms.array(2)),
    ],
)
def test_a_field_takes_what_its_type_allows(field, value):
    assert getattr(Sum(), field) is None
    assert getattr(Sum(**{field: value}), field) is value


def test_compiled_code_cannot_replace_a_part():
    def replace(s: Sum) -> None:
        s.terms = s.other

    with pytest.raises(TypeError, match=r"Sum\.terms is a part"):
        run(replace, Sum())
