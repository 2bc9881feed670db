"""The disk cache, on a small package of its own."""

import gc
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuforest.engines.cpu.compiler import jit

COMPILER = "gpuforest/engines/cpu/compiler"
USER = """
from gpuforest.engines.cpu.compiler.jit import compiled
from gpuforest.engines.cpu.compiler.middle import ANSWER

@compiled
def answer():
    return ANSWER
"""
CLOSURES = """
from gpuforest.engines.cpu.compiler.jit import compiled

def giving(n):
    return compiled(lambda: n)

giving(1)()
answer = giving(2)
"""
REPORT = """
from gpuforest.engines.cpu.compiler.user import answer
print(answer(), len(answer.stats.cache_hits))
"""


@pytest.fixture
def folder(tmp_path):
    cpu = tmp_path / COMPILER
    cpu.mkdir(parents=True)
    for package in (cpu, *cpu.parents[:3]):
        (package / "__init__.py").touch()
    shutil.copy(jit.__file__, cpu)
    (cpu / "user.py").write_text(USER)
    (cpu / "middle.py").write_text("from gpuforest.constants import ANSWER")
    (tmp_path / "gpuforest" / "constants.py").write_text("ANSWER = 1")
    return tmp_path


def answer_and_cache_hits(folder: Path, **settings: str) -> str:
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", REPORT]
    return subprocess.check_output(command, cwd=folder, env=env | settings, text=True).strip()


def test_the_cache_serves_code_until_a_file_that_it_depends_on_changes(folder):
    assert answer_and_cache_hits(folder) == "1 0"
    assert answer_and_cache_hits(folder) == "1 1"
    (folder / "gpuforest" / "constants.py").write_text("ANSWER = 2")
    assert answer_and_cache_hits(folder) == "2 0"


def test_closures_with_different_constants_do_not_share_code(folder):
    (folder / COMPILER / "user.py").write_text(CLOSURES)
    assert answer_and_cache_hits(folder) == "2 0"
    assert answer_and_cache_hits(folder) == "2 1"


def test_code_runs_where_no_cache_folder_can_be_made(folder):
    in_the_way = folder / COMPILER / "__pycache__"
    in_the_way.touch()
    settings = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(in_the_way))
    assert answer_and_cache_hits(folder, **settings) == "1 0"
    assert not list(folder.rglob("*.nbc"))
    assert "set NUMBA_CACHE_DIR" in said_on_a_terminal(folder, **settings)


def said_on_a_terminal(folder: Path, **settings: str) -> str:
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    program = f"import sys; sys.stderr.isatty = lambda: True{REPORT}"
    options = {"cwd": folder, "env": env | settings, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-B", "-c", program], check=True, **options).stderr


def test_a_terminal_is_told_once_why_it_waits(folder):
    (folder / COMPILER / "user.py").write_text(CLOSURES)
    (line,) = said_on_a_terminal(folder).splitlines()
    assert "is compiling" in line and "Later runs reuse it" in line
    assert not said_on_a_terminal(folder)


def test_compiling_is_silent_off_a_terminal_and_leaves_the_collector_on(capfd, tmp_path):
    jit._announce.cache_clear()
    (tmp_path / "user.py").write_text("def answer(x):\n    return 2 * x")
    answer = runpy.run_path(tmp_path / "user.py", run_name="__main__")["answer"]
    assert jit.compiled(answer)(21) == 42
    assert gc.isenabled()
    assert not capfd.readouterr().err
