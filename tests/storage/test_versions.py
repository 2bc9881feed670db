"""Files that earlier releases wrote, and the format as the docs give it."""

import json
import re
from pathlib import Path

import pytest
from numpy.testing import assert_equal

from gpuforest import load
from gpuforest.storage.container import VERSION, read_document
from tests.storage.samples import FOLDER, NAMES, answers


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_every_version_gives_its_old_answers(version, name):
    path = FOLDER.with_name(f"version_{version}") / f"{name}.gpf"
    expected, found = json.loads(path.with_suffix(".json").read_text()), answers(load(path))
    assert {key: found[key] for key in expected} == expected


def assert_holds(found, released):
    """Later versions add members, at any depth."""
    if isinstance(released, dict):
        for member, value in released.items():
            assert_holds(found[member], value)
    elif isinstance(released, list):
        for pair in zip(found, released, strict=True):
            assert_holds(*pair)
    else:
        assert_equal(found, released)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", NAMES)
def test_nothing_in_a_released_file_is_lost_by_opening_it(version, name, tmp_path):
    path = FOLDER.with_name(f"version_{version}") / f"{name}.gpf"
    load(path).save(tmp_path / "again")
    released, again = map(read_document, [path, tmp_path / "again"])
    del released["written_by"]
    assert_holds(again, released)


@pytest.mark.parametrize("name", NAMES)
def test_the_docs_name_every_member(name, tmp_path):
    load(FOLDER / f"{name}.gpf").save(tmp_path / "again")
    document = read_document(tmp_path / "again")
    parts = [document, document["trees"], document["columns"], document.get("quantiles", {})]
    members = set().union(*parts, *document["stages"], *document["columns"]["special"])
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
    assert members <= set(re.findall(r"`(\w+)`", page))
