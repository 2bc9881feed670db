"""The host reads the kernels' declarations as the compiler does, or refuses them."""

import contextlib
import re
from pathlib import Path

import pytest

import gpuforest
from emulator.nvrtc import compile_for
from gpuforest.engines.cuda.runtime.declarations import Declarations, Variable
from tests.engines.cuda.test_compile import growth_program, other_programs

NUMBERS = "using u8 = unsigned char; using i32 = int; using f64 = double;\n"
AWKWARD = """
struct __align__(16) Wide { i32 a; };
struct Bytes { u8 three[3]; };
struct Mixed {
    u8 a;  // i32 commented_out;
    Wide wide; /* i32 also; } */
    Bytes bytes[2];
    const f64* pointers[2];
    u8 last;
};
"""


def layout_assertions(source: str, declarations: Declarations) -> dict[str, str]:
    """Return static_asserts on the size, alignment and fields of each struct that can be read."""
    assertions = {}
    for name in re.findall(r"(?:struct (?:__align__\(\d+\) )?|using )(\w+) [{=]", source):
        with contextlib.suppress(TypeError):
            _, dtype, alignment = declarations.layout(name)
            facts = [f"sizeof({name}) == {dtype.itemsize}", f"alignof({name}) == {alignment}"]
            for field, (kind, offset) in dtype.fields.items():
                facts.append(f"__INTADDR__(&(({name}*)0)->{field}) == {offset}")  # offsetof
                facts.append(f"sizeof({name}::{field}) == {kind.itemsize}")
            assertions[name] = "".join(f"static_assert({fact});\n" for fact in facts)
    return assertions


def test_every_struct_that_python_uses_has_the_compilers_layout():
    checked = set()
    for program in [*other_programs(), growth_program("gini"), growth_program("variance")]:
        assertions = layout_assertions(program.source, program.declarations)
        # As unused functions, the kernels take no time to optimise.
        source = re.sub(r"__launch_bounds__\([^)]*\)", "", program.source)
        source = source.replace('extern "C" __global__', "INLINE")
        compile_for(source + "".join(assertions.values()), program.options, 90)
        checked |= assertions.keys()
    modules = Path(gpuforest.__file__).parent.glob("engines/cuda/**/*.py")
    python = "".join(path.read_text() for path in modules)
    used = set(re.findall(r'\.(?:struct|blank|empty|zeros|size_of)\(\s*"(\w+)"', python))
    assert {"Job", "Entry", "Choice", "Rows"} <= used <= checked


def test_padding_and_alignment_are_the_compilers():
    assertions = layout_assertions(AWKWARD, Declarations(AWKWARD, {}))
    assert list(assertions) == ["Wide", "Bytes", "Mixed"]
    source = NUMBERS + AWKWARD + "".join(assertions.values())
    compile_for(source, ("--std=c++17",), 90)
    with pytest.raises(RuntimeError, match="static assertion failed"):
        compile_for(source.replace("u8 a;", "u8 more, a;"), ("--std=c++17",), 90)


@pytest.mark.parametrize(
    "field",
    [
        *("i32 a, b", "u32 set[SET_WORDS]", "u32 grid[2][3]", "u32 octal[010]", "u32 bits : 3"),
        *("i32 a = 0", "static i32 a", "unsigned int a", "bool a", "i32** a", "i32& a"),
        *("alignas(16) i32 a", "Pair<i32> a", "i32 size() const", "\n#if WIDE\ni32 a"),
    ],
)
def test_a_field_that_cannot_be_read_exactly_is_named(field):
    declarations = Declarations(f"struct S {{ i32 first; {field}; i32 last; }};", {})
    with pytest.raises(TypeError, match=re.escape(f"`{' '.join(field.split())}`. In S,")):
        declarations.layout("S")


@pytest.mark.parametrize(
    "source",
    [
        "struct S : Base { i32 a; };",
        "struct S { i32 a; } __attribute__((packed));",
        "struct __align__(2 * N) S { i32 a; };",
        "struct S { union { i32 a; f64 b; }; i32 c; };",
        "struct S { i32 a; i32 get() { return a; } };",
        "template <i32 N>\nstruct S { i32 a; };",
        "#if A\nstruct S { i32 a; };\n#else\nstruct S { f64 a; };\n#endif",
        "struct Other { i32 a; };",
    ],
)
def test_a_struct_that_is_not_plain_is_refused_when_the_host_asks_for_it(source):
    declarations = Declarations(source, {})
    with pytest.raises(TypeError, match=r"struct .*\bS\b"):
        declarations.layout("S")


@pytest.mark.parametrize(
    "signature",
    [
        *("k(i32 a[4])", "k(i32 a, i32)", "k(int a)", "k(i32 a = 1)", "k(const i32& a)"),
        *(
            "k(f64* __restrict__ a)",
            "__launch_bounds__(f(1)) k(i32 a)",
            "k(i32 a); __global__ void k()",
        ),
    ],
)
def test_a_kernel_that_cannot_be_read_exactly_is_named(signature):
    with pytest.raises(TypeError, match=r"Cannot read .*\bk\b"):
        Declarations(f'extern "C" __global__ void {signature} {{}}', {})


def test_a_signature_is_read_across_lines_and_through_macros():
    source = """using Value = VALUE;
        __global__ void __launch_bounds__(32 * N, 2)
            k(const Value* cells,
              i32 n) {}"""
    expected = [Variable("cells", "f32", True, ()), Variable("n", "i32", False, ())]
    assert Declarations(source, {"VALUE": "f32"}).kernels == {"k": expected}


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        (
            "Chunk",
            {"open": 0, "frist_row": 0},
            "frist_row is not a field, and first_row is missing",
        ),
        ("Chunk", {"open": 0}, "Cannot pack Chunk: first_row is missing"),
        ("Chunck", {}, "defines struct Chunck 0 times"),
    ],
)
def test_packing_names_a_misspelt_or_missing_field(name, fields, message):
    with pytest.raises(TypeError, match=message):
        growth_program("gini").struct(name, **fields)
