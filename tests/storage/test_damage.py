"""A file that is not a valid model gets a clear error, even if its checksum is right."""

import copy
import functools
import itertools
import pickle
import re
import struct
import zlib

import numpy as np
import pytest

from gpuforest import ModelFileError, load
from gpuforest.storage.container import VERSION, read_document, write_document
from gpuforest.storage.trees import forms_trees
from tests.export.cases import fitted, new_rows
from tests.storage.samples import FOLDER

JUNK = [
    None,
    True,
    -1,
    0,
    1,
    2**70,
    0.5,
    "",
    "x",
    [],
    [[]],
    {},
    {"dict": [1]},
    np.zeros(0),
    np.ones(3),
]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda file: None)  # thousands of files are written
    return tmp_path / "model.gpf"


def refusal(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ModelFileError) as caught:
        load(path)
    message = str(caught.value)
    assert message.startswith(f"{path} ") and "\n" not in message
    return message


def sealed(content):
    return content[:-4] + struct.pack("<I", zlib.crc32(content[:-4]))


def with_text(text):
    text += b" " * (-len(text) % 8)
    prefix = b"\x89GPF\r\n\x1a\n" + struct.pack("<3Q", 1, len(text) + 36, len(text))
    return sealed(prefix + text + bytes(4))


def small_document(case, path):
    fitted(case, n_rows=60, n_estimators=3, oob_score=False).save(path)
    return copy.deepcopy(read_document(path))


@pytest.fixture
def content():
    return (FOLDER / "classifier.gpf").read_bytes()


def test_a_truncated_file_says_so(path, content):
    for length in [*range(1, 80), *range(80, len(content), 97), len(content) - 1]:
        assert "truncated" in refusal(path, content[:length])


def test_any_changed_bit_is_noticed(path, content):
    rng = np.random.default_rng(0)
    for bit in [*range(32 * 8), *rng.integers(8 * len(content), size=500), 8 * len(content) - 1]:
        changed = bytearray(content)
        changed[bit // 8] ^= 1 << bit % 8
        assert re.search("damaged|truncated|newer|not a gpuforest", refusal(path, changed))


def test_other_files_are_told_apart(path, content):
    assert "empty" in refusal(path, b"")
    assert "not a gpuforest model" in refusal(path, b"a,b\n1,2\n")
    assert "pickle" in refusal(path, pickle.dumps(fitted("amounts")))
    assert "damaged" in refusal(path, content + b"\n")
    newer = sealed(content[:8] + struct.pack("<Q", VERSION + 1) + content[16:])
    assert re.search(f"version {VERSION + 1}.*newer.*Upgrade", refusal(path, newer))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (b"[1]", "not an object"),
        (b"\xff{", "malformed"),
        (b"[" * 100_000, "malformed"),
        (b'{"$array": "|O", "shape": [0]}', "unknown type"),
        (b'{"$array": "<f8", "shape": [-1]}', "no shape"),
        (b'{"$array": "<f8", "shape": [1000000000000000]}', "past the end"),
        (b'{"$array": "<f8"}', "malformed"),
    ],
    ids=range(7),
)
def test_a_malformed_document_is_refused(text, fault, path):
    assert fault in refusal(path, with_text(text))


def is_tree(left_splits):
    """The definition, by recursion."""
    if not left_splits:
        return True
    n, *rest = left_splits
    return n <= len(rest) and is_tree(rest[:n]) and is_tree(rest[n:])


@pytest.mark.parametrize("sizes", [(5,), (2, 3), (0, 3, 0, 2, 0)])
def test_exactly_the_trees_count_as_trees(sizes):
    start = np.cumsum([0, *sizes])
    for left in itertools.product(range(5), repeat=5):
        expected = all(is_tree(left[a:b]) for a, b in itertools.pairwise(start))
        assert forms_trees(np.array(left, np.uint8), start) == expected, left


def test_every_batch_of_a_large_forest_is_checked():
    start = np.arange(5) * 20_000
    assert forms_trees(np.zeros(80_000, np.uint8), start)
    for last in start[1:] - 1:
        assert not forms_trees((np.arange(80_000) == last).astype(np.uint8), start)


def member(document, place):
    return functools.reduce(lambda part, key: part[key], place, document)


@pytest.mark.parametrize(
    ("case", "place", "value", "fault"),
    [
        ("classes", ("trees", "n_splits", 0), 2**29, "left_splits has the wrong shape"),
        ("classes", ("trees", "left_splits", 0), -1, "left_splits is out of range"),
        ("classes", ("trees", "left_splits", -1), 1, "does not describe trees"),
        ("classes", ("trees", "column", 0), 9, "column is out of range"),
        ("classes", ("trees", "threshold", 0), np.nan, "threshold is out of range"),
        ("classes", ("trees", "leaf_weight", 0), 0, "leaf_weight is out of range"),
        ("classes", ("trees", "leaf_class", 0), 4, "leaf_class is out of range"),
        ("classes", ("columns", "special", 0, "levels", 0), 2**24, "levels is out of range"),
        ("classes", ("columns", "special", 0, "levels", 0), 99, "levels skips a number"),
        ("classes", ("trees", "threshold", slice(None)), 1e6, "threshold points past"),
        ("classes", ("trees", "ordered", slice(None)), 255, "ordered marks a number"),
        ("two_outputs", ("trees", "leaf_class", 0), 1, "leaf_class is out of range"),
        ("two_outputs", ("trees", "n_entries", 0), 0, "n_entries is out of range"),
        ("two_outputs", ("trees", "entry_class", -1), 5, "entry_class is out of range"),
        ("two_outputs", ("trees", "entry_class", -1), 0, "entry_class is out of order"),
        ("quantiles", ("quantiles", "n_steps", 0), 0, "n_steps is out of range"),
        ("quantiles", ("quantiles", "step_target", -1), 1000, "step_target is out of range"),
        ("quantiles", ("quantiles", "step_height", -1), 2**31 - 1, "step_height stops short"),
        ("extra_classes", ("stages", 0, "weights", 0), 0, "weights is out of range"),
    ],
)
def test_values_that_would_mislead_a_kernel_are_named(case, place, value, fault, path):
    document = small_document(case, path)
    *way, key, index = place
    array = member(document, way)[key] = member(document, way)[key].astype(type(value))
    array[index] = value
    write_document(path, document)
    assert fault in refusal(path)


@pytest.mark.parametrize("size", [3, 2**24, 2**31])
def test_an_order_must_cover_its_column_and_lie_in_the_file(size, path):
    document = copy.deepcopy(read_document(FOLDER / "unnamed.gpf"))
    document["trees"]["level_sets"][:, 1] = size
    write_document(path, document)
    assert "does not fit its column" in refusal(path)


def test_a_leaf_must_vote_for_every_output(path):
    document = small_document("two_outputs", path)
    n = len(document["trees"]["leaf_class"])
    document["trees"] |= {
        "n_entries": np.full(n, 2),
        "entry_class": np.tile([0, 1], n),
        "entry_share": np.full(2 * n, 0.5),
    }
    write_document(path, document)
    assert "leaves out an output" in refusal(path)


def test_a_generator_cannot_be_read_past_its_end(path):
    document = small_document("amounts", path)
    document["parameters"]["random_state"] = {"mt19937": np.arange(624), "position": 10**8}
    write_document(path, document)
    assert "position is out of range" in refusal(path)


def test_a_parameter_from_a_later_release_is_ignored(path):
    document = small_document("amounts", path)
    document["parameters"]["predict"] = document["results"]["predict"] = 1
    write_document(path, document)
    with pytest.warns(UserWarning, match="no parameters.*predict"):
        assert callable(load(path).predict)


def places(part, way=()):
    """Yield the way to every member. Of a list, the first two stand for all."""
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(min(len(part), 2)):
            yield (*way, key)
            yield from places(part[key], (*way, key))


def damaged(original, rng):
    if not isinstance(original, np.ndarray) or not original.size or rng.random() < 0.1:
        return JUNK[rng.integers(len(JUNK))]
    array = original.astype(rng.choice([original.dtype, np.dtype("i8"), np.dtype("f8")]))
    cells, (i, j) = array.reshape(-1), rng.integers(array.size, size=2)
    match rng.integers(5):
        case 0:
            cells[i], cells[j] = cells[j], cells[i]
        case 1:
            cells[i : i + 1] += np.array(rng.choice([-1, 1])).astype(array.dtype)
        case 2:
            cells.view(np.uint8)[rng.integers(array.nbytes)] = rng.integers(256)
        case 3:
            rng.shuffle(cells)
        case 4:
            return array[:-1]
    return array


def use(forest, rows):
    """Run every kernel that reads the model, and check the indices that come back."""
    leaves = forest.apply(rows)
    n_nodes = np.diff(forest.decision_path(rows)[1])
    assert ((n_nodes // 2 <= leaves) & (leaves < n_nodes)).all()
    assert len(forest.predict(rows)) == len(rows)
    assert len(forest.shap_values(rows)) in (len(rows), forest.n_outputs_)
    assert len(forest.feature_importances_) == forest.n_features_in_
    if hasattr(forest, "predict_quantiles"):
        assert (np.diff(forest.predict_quantiles(rows, [0, 0.3, 1])) >= 0).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", ["hard", "two_smoothed", "quantiles"])
def test_random_damage_under_a_valid_checksum_is_refused_or_harmless(case, device, path):
    """The emulator checks the bounds of every access that a kernel makes."""
    original, rng = small_document(case, path), np.random.default_rng(0)
    rows = new_rows()[-8:]
    ways = [way for way in places(original) if way[0] in ("trees", "quantiles")]
    n_used = n_refused = 0
    for _ in range(150 if device == "cpu" else 40):
        document = copy.deepcopy(original)
        *way, key = ways[rng.integers(len(ways))]
        member(document, way)[key] = damaged(member(document, way)[key], rng)
        write_document(path, document)
        try:
            forest = load(path)
        except ModelFileError:
            n_refused += 1
        else:
            use(forest.set_params(device=device), rows)
            n_used += 1
    assert n_used >= 5 and n_refused >= 5


@pytest.mark.filterwarnings("ignore:This release has no parameters")
@pytest.mark.parametrize("name", ["classifier", "quantiles"])
def test_junk_in_any_member_is_refused_or_harmless(name, path):
    original, rng = read_document(FOLDER / f"{name}.gpf"), np.random.default_rng(0)
    for *way, key in places(original):
        for choice in rng.choice(len(JUNK), 3, replace=False):
            document = copy.deepcopy(original)
            member(document, way)[key] = JUNK[choice]
            write_document(path, document)
            try:
                forest = load(path)
            except ModelFileError:
                continue
            assert len(forest.feature_importances_) == forest.n_features_in_
            assert len(forest.set_params(n_jobs=1).estimators_samples_) == len(forest)
