"""Each kernel file names the files and the macros that it needs."""

import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from emulator.build import NATIVE
from gpuforest.engines.cuda.runtime.sources import join_sources
from gpuforest.engines.objectives import OBJECTIVES
from tests.engines.cuda.test_compile import growth_program, other_programs

KERNELS = Path(str(files("gpuforest.kernels")))
NAMES = sorted(path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cu*"))


def all_defines() -> dict[str, str]:
    programs = [*other_programs(), growth_program("gini")]
    return dict(o[2:].split("=") for p in programs for o in p.options if o.startswith("-D"))


def stated_macros(source: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(re.findall(r"// Macros: ([^.]*)\.", source))))


@pytest.mark.parametrize("name", NAMES)
def test_a_file_compiles_with_only_what_it_names(name):
    defines = all_defines()
    source = join_sources([name], defines)
    options = [f"-D{macro}={defines[macro]}" for macro in stated_macros(source)]
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", "-include", NATIVE / "device.h"]
    done = subprocess.run(
        [*command, *options, "-x", "c++", "-"], input=source, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_file_states_exactly_the_macros_that_it_uses(name):
    source = (KERNELS / name).read_text()
    words = set(re.findall(r"\w+", re.sub("//.*", "", source)))
    assert stated_macros(source) == words & all_defines().keys()


def test_each_file_is_joined_once_and_keeps_its_lines():
    parts = re.split(r'#line 1 "(.+)"\n', growth_program("gini").source)[1:]
    assert len(set(parts[::2])) == len(parts[::2]) > 10
    for name, joined in zip(parts[::2], parts[1::2], strict=True):
        lines = (KERNELS / name).read_text().splitlines()
        assert joined.splitlines() == ["" if "#include" in line else line for line in lines]


def test_no_two_files_share_a_name():
    """The emulator's findings and its coverage go by the name without the folder."""
    assert len({Path(name).name for name in NAMES}) == len(NAMES)


def test_the_growers_know_an_objective_only_by_its_contract():
    def text(pattern: str) -> str:
        return "".join(path.read_text() for path in KERNELS.glob(pattern))

    growers = set(re.findall(r"\w+", re.sub("//.*", "", text("grow/*") + text("sparse/*"))))
    definition = r"^(?:INLINE \w+|struct|constexpr \w+) (\w+)"
    defined = set(re.findall(definition, text("objectives/*"), re.M))
    contract = set(re.findall(r"\w+", text("objectives/contract.cuh")))
    assert {"score_cut", "TargetSurvey"} <= growers & defined <= contract
    assert not {word.lower() for word in growers} & OBJECTIVES.keys()
