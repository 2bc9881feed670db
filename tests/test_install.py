"""Installed outside the checkout, the package is whole. Building it needs a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHIPPED = {ROOT / "gpuforest": Path("gpuforest"), ROOT / "kernels": Path("gpuforest/kernels")}
USE = """
from importlib import resources
from importlib.metadata import version
import gpuforest

forest = gpuforest.RandomForestClassifier(3, bootstrap=False).fit([[0], [1]], ["no", "yes"])
print(*forest.predict([[0], [1]]))
assert version("gpuforest") == gpuforest.__version__
print(gpuforest.__file__)
print(resources.files("gpuforest.kernels") / "common" / "base.cuh")
"""


def run(*command: object, **options: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_wheel(source: Path) -> str:
    run(sys.executable, "-m", "build", cwd=source)  # the sdist first, then the wheel from that
    return str(next(source.glob("dist/*.whl")))


def commit(source: Path) -> str:
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add everything"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("publish", [build_wheel, commit], ids=["wheel", "git"])
def test_installed_package_fits_predicts_and_finds_its_kernels(publish, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in SHIPPED:
        shutil.copytree(folder, source / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        if path.name != ".git":  # a file in a worktree
            shutil.copy(path, source)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, publish(source))

    for folder, place in SHIPPED.items():
        for path in (source / folder.name).rglob("*.*"):
            assert (site / place / path.relative_to(source / folder.name)).exists()
    environment = os.environ | {"PYTHONPATH": str(site)}
    predicted, *paths = run(sys.executable, "-c", USE, cwd=tmp_path, env=environment).splitlines()
    assert predicted == "no yes"
    assert [Path(path).is_relative_to(site) for path in paths] == [True, True]
