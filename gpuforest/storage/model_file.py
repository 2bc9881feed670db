"""A fitted forest as members of a document, and back."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuforest.engines.objectives import Objective
from gpuforest.engines.problem import (
    MAX_CLASSES,
    MAX_OUTPUTS,
    MAX_ROWS,
    WEIGHT_RANGE,
    Groups,
    Quota,
    Sampling,
    Strata,
)
from gpuforest.engines.sampling import drawn_units
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import HOST, Facts, Model, Stage
from gpuforest.model.voting import Voting
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.container import Given
from gpuforest.storage.fields import LARGEST, Fields, narrowed, packed
from gpuforest.storage.trees import describe_forest, describe_quantiles, read_forest, read_quantiles
from gpuforest.storage.values import describe_named, describe_value, read_named, read_value


def describe_model(model: Model) -> dict[str, Any]:
    facts = model.facts
    document = {
        "columns": describe_schema(facts.schema),
        "criterion": facts.objective.name,
        "n_outputs": int(facts.n_outputs),
        "stages": [_describe_stage(*stage) for stage in facts.stages],
        "trees": describe_forest(model.host_forest()),
    }
    if facts.classes:
        document["classes"] = describe_classes(facts.classes)
        document["hard_votes"] = bool(facts.voting.hard)
        document["smoothing"] = float(facts.voting.smoothing)
    if quantiles := model.host_quantiles():
        document["quantiles"] = describe_quantiles(quantiles)
    return document


def read_model(
    fields: Fields, objectives: Iterable[Objective], has_quantiles: bool = False
) -> Model:
    """Return a model of one of these objectives that is safe to run, or raise."""
    criteria = {one.name: one for one in objectives}
    objective = criteria[fields.choice("criterion", criteria)]
    n_outputs = fields.number("n_outputs", int, 1, 1 if has_quantiles else MAX_OUTPUTS)
    classes = read_classes(fields, n_outputs) if objective.has_classes else []
    voting = _read_voting(fields, classes) if classes else Voting()
    schema = read_schema(fields.part("columns"))
    forest = read_forest(fields.part("trees"), schema, objective, n_outputs, voting.n_classes)
    stages = _read_stages(fields, forest.n_trees, schema.n_columns)
    facts = Facts(schema, objective, n_outputs, classes, voting, stages)
    n_leaves = len(forest.leaf_rows)
    quantiles = read_quantiles(fields.part("quantiles"), n_leaves) if has_quantiles else None
    return Model(forest, HOST, facts, quantiles)


def describe_classes(classes: list[np.ndarray]) -> list[Given]:
    """Return the member `classes`. They may be any Python objects, which only a pickle keeps."""
    return [Given(one, describe_value) for one in classes]


def read_classes(fields: Fields, n_outputs: int) -> list[np.ndarray]:
    classes = read_value(fields.get("classes", list))
    are_lists = all(isinstance(one, np.ndarray) and one.ndim == 1 and len(one) for one in classes)
    fields.check(are_lists and len(classes) == n_outputs, "classes", "does not fit the outputs")
    fields.check(sum(map(len, classes)) <= MAX_CLASSES, "classes", "is too long")
    return classes


def _read_voting(fields: Fields, classes: list[np.ndarray]) -> Voting:
    hard = fields.get("hard_votes", bool)
    smoothing = fields.number("smoothing", float, 0, 0 if hard else LARGEST)
    return Voting(tuple(map(len, classes)), hard, smoothing)


def _describe_stage(bags: Bags, tree_parameters: dict[str, Any], max_features: int) -> Any:
    sampling = bags.sampling
    return {
        "n_trees": len(bags.trees),
        "seed": str(sampling.seed),  # many JSON readers round integers to 53 bits
        "n_rows": int(bags.n_rows),
        "kept": None if bags.keep is None else packed(bags.keep),
        "weights": None if sampling.weights is None else narrowed(sampling.weights),
        "n_draws": None if sampling.n_draws is None else int(sampling.n_draws),
        "balanced": bool(sampling.balance_each_tree),
        "replace": bool(sampling.replace),
        "in_halves": sampling.in_halves,
        "groups": None if sampling.groups is None else _describe_groups(sampling.groups),
        "strata": None if sampling.strata is None else _describe_strata(sampling.strata),
        "all_groups": None if bags.all_groups is None else narrowed(bags.all_groups + 1),
        "copies_sought": bags.copies_sought,
        "fingerprint": bags.fingerprint,
        "max_features": int(max_features),
        "tree_parameters": describe_named(tree_parameters),
    }


def _describe_groups(groups: Groups) -> dict[str, Any]:
    of_row = narrowed(groups.of_row)
    return {"of_row": of_row, "n_draws": groups.n_draws, "are_copies": groups.are_copies}


def _describe_strata(strata: Strata) -> dict[str, Any]:
    return {"of_row": strata.of_row, "quotas": narrowed(np.array(strata.quotas, np.int64))}


def _read_stages(fields: Fields, n_trees: int, n_columns: int) -> tuple[Stage, ...]:
    stages, first = [], 0
    for stage in fields.parts("stages"):
        trees = range(first, first + stage.number("n_trees", int, 0, n_trees))
        max_features = stage.number("max_features", int, 1, n_columns)
        stages.append(
            Stage(_read_bags(stage, trees), read_named(stage, "tree_parameters"), max_features)
        )
        first = trees.stop
    fields.check(first == n_trees, "stages", "does not account for the trees")
    return tuple(stages)


def _read_bags(fields: Fields, trees: range) -> Bags:
    seed = int(fields.get("seed", str))
    fields.check(0 <= seed < 2**64, "seed", "is out of range")
    n_rows = fields.number("n_rows", int, 1, MAX_ROWS)
    keep = weights = None
    if fields.has("kept"):
        keep = fields.flags("kept", n_rows)
        n_rows = int(np.count_nonzero(keep))
        fields.check(n_rows, "kept", "keeps no row")
    if fields.has("weights"):
        weights = fields.reals("weights", (n_rows,), *WEIGHT_RANGE).astype(np.float64)
    groups = _read_groups(fields.part("groups"), n_rows) if fields.has("groups") else None
    replace = fields.is_set("replace", default=True)
    balanced = fields.get("balanced", bool)
    sampling = Sampling(seed, n_rows, _read_draws(fields), weights, balanced, groups, replace)
    sampling = sampling._replace(in_halves=fields.is_set("in_halves"))
    units = drawn_units(sampling)
    most = units.n_rows >> sampling.in_halves
    fields.check(replace or (units.n_draws or 0) <= most, "n_draws", "is out of range")
    if fields.has("strata"):
        sampling = sampling._replace(strata=_read_strata(fields.part("strata"), sampling))
    bags = Bags(trees, sampling, keep)
    if fields.has("fingerprint"):
        bags = bags._replace(fingerprint=fields.number("fingerprint", int, 0, 2**32 - 1))
    if fields.has("all_groups"):
        numbers = fields.integers("all_groups", (bags.n_rows,), 0, bags.n_rows)
        bags = bags._replace(all_groups=numbers.astype(np.int32) - 1)
    return bags._replace(copies_sought=fields.is_set("copies_sought"))


def _read_draws(fields: Fields) -> int | None:
    return fields.number("n_draws", int, 1, MAX_ROWS) if fields.has("n_draws") else None


def _read_groups(fields: Fields, n_rows: int) -> Groups:
    of_row = fields.integers("of_row", (n_rows,), 0, n_rows - 1).astype(np.int32)
    sizes = np.bincount(of_row)
    fields.check(sizes.all(), "of_row", "skips a group")
    return Groups(of_row, len(sizes), _read_draws(fields), fields.get("are_copies", bool))


def _read_strata(fields: Fields, sampling: Sampling) -> Strata:
    listed = fields.integers("quotas", (None, 3), 0, MAX_ROWS).tolist()
    quotas = tuple(Quota(n_picked, bool(replace), n_again) for n_picked, replace, n_again in listed)
    of_row = narrowed(fields.integers("of_row", (sampling.n_rows,), 0, len(quotas) - 1))
    sizes = np.bincount(of_row, minlength=len(quotas)).tolist()
    fits = all(0 < one.n_picked <= size for one, size in zip(quotas, sizes, strict=True))
    adds_up = sum(one.n_draws for one in quotas) == sampling.n_draws
    fields.check(fits and adds_up, "quotas", "does not fit the rows")
    return Strata(of_row, quotas)
