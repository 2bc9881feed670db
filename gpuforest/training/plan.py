"""From a request and its data to a plan: a fit that has passed every check."""

from typing import Any, NamedTuple

from gpuforest.engines import costs, devices
from gpuforest.engines.problem import FEW_LEVELS, Rule, Targets
from gpuforest.engines.trim.trees import count_leaders
from gpuforest.inputs import Schema, Table, read_more, read_training
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import TREE_PARAMS, Facts, Model, Stage
from gpuforest.training.balanced.quotas import by_class
from gpuforest.training.drawing import Copies, plan_bags, seek_copies
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.rule import make_rule, monotonic_signs
from gpuforest.training.same_rows import check_same_rows, fingerprint
from gpuforest.training.scoring import check_scorer_fits
from gpuforest.training.settings import FitRequest, Settings
from gpuforest.training.targets import Answers, as_columns, read_answers
from gpuforest.training.weights import read_weights

_LARGE_CATEGORY = 512  # rows: a few copies hardly move the mean of so many


class Plan(NamedTuple):
    """All that `run_plan` needs, on any engine. The new trees are those of the last stage."""

    rows: Table
    targets: Targets  # where y was
    rule: Rule
    facts: Facts
    oob_score: Any
    learns_quantiles: bool

    @property
    def bags(self) -> Bags:
        return self.facts.stages[-1].bags

    def for_trees(self, trees: range) -> "Plan":
        """Return the plan of only these trees, which are the same whoever grows them."""
        *before, last = self.facts.stages
        last = last._replace(bags=last.bags._replace(trees=trees))
        return self._replace(facts=self.facts._replace(stages=(*before, last)))

    def on_host(self) -> "Plan":
        targets = self.targets._replace(values=devices.to_host(self.targets.values))
        return self._replace(rows=self.rows.on_host(), targets=targets)

    @property
    def job(self) -> costs.Job:
        sampling, rule = self.bags.sampling, self.rule
        n_drawn = min(sampling.n_draws or sampling.n_rows, sampling.n_rows)
        shape = self.rows.stored_shape
        n_read = -(-rule.max_features * shape[1] // self.rows.shape[1])
        n_leaders = count_leaders(rule, sampling, self.facts.schema.n_levels)
        depth = min(rule.max_depth, n_leaders.bit_length() + 2) if n_leaders else rule.max_depth
        return costs.fit_job(shape, n_drawn, n_read, depth, len(self.bags.trees))


def make_plan(
    request: FitRequest, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Plan:
    """Read and check the arguments of `fit`."""
    settings, earlier = request.settings, request.earlier
    with devices.engine_holding(y) as home:
        y = as_columns(leaf_kind(settings.objective).read_y(y), home)
        _check_outputs(request, y.shape[1])
        known = earlier.facts.classes if earlier else []
        answers = read_answers(y, settings.objective, home, known)
    weights = read_weights(sample_weight, settings.fixed_class_weight, answers)
    copies = groups if isinstance(groups, Copies) else None
    bags = plan_bags(request, len(y), weights, None if copies else groups)
    rows, schema = read_table(request, X, bags)
    bags = bags._replace(fingerprint=fingerprint(rows, answers.targets.values))
    if earlier is not None:
        _check_out_of_bag(settings, earlier, rows, answers.targets)
    bags = copies.applied_to(bags) if copies else bags
    return plan_stage(settings, rows, schema, answers, bags, earlier)


def plan_stage(
    settings: Settings,
    rows: Table,
    schema: Schema,
    answers: Answers,
    bags: Bags,
    earlier: Model | None = None,
) -> Plan:
    """Return the plan for data that is already read."""
    targets, (n_rows, n_outputs) = answers.targets, answers.targets.values.shape
    rule = make_rule(settings, n_rows, schema, targets)
    if _minds_copies(settings, n_rows, schema) and not (bags.copies_sought or bags.sampling.groups):
        bags = seek_copies(rows, schema, targets.values, bags.keep).applied_to(bags)
    if settings.sampling_strategy is not None:
        bags = by_class(bags, settings, answers)
    parameters = {name: getattr(settings, name) for name in TREE_PARAMS}
    if isinstance(settings.monotonic_cst, dict):  # scikit-learn's trees take only positions
        parameters["monotonic_cst"] = monotonic_signs(settings.monotonic_cst, schema)
    stages = (
        *(earlier.facts.stages if earlier else ()),
        Stage(bags, parameters, rule.max_features),
    )
    voting = settings.voting_for(targets.n_classes)
    facts = Facts(schema, rule.objective, n_outputs, answers.classes, voting, stages)
    if isinstance(settings.oob_score, str):
        check_scorer_fits(settings.oob_score, "oob_score", facts)
    return Plan(rows, targets, rule, facts, settings.oob_score, settings.learns_quantiles)


def _check_outputs(request: FitRequest, n_outputs: int) -> None:
    if request.earlier is not None and n_outputs != request.earlier.facts.n_outputs:
        raise ValueError("A warm start cannot change the number of outputs.")
    if request.settings.learns_quantiles and n_outputs > 1:
        raise ValueError(
            f"A quantile forest has one output, and y has {n_outputs}. Fit one forest for each."
        )


def read_table(request: FitRequest, X: Any, bags: Bags) -> tuple[Table, Schema]:
    n_threads = devices.count_threads(request.settings.n_jobs)
    if request.earlier is not None:
        schema = request.earlier.facts.schema
        rows = read_more(X, schema, bags.keep, n_threads)
    else:
        rows, schema = read_training(X, request.settings.categorical_features, bags.keep, n_threads)
    if rows.shape[0] != bags.n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has "
            f"{rows.shape[0]} rows and y has {bags.n_rows}."
        )
    return rows, schema


def _check_out_of_bag(settings: Settings, earlier: Model, rows: Table, targets: Targets) -> None:
    if purpose := settings.out_of_bag_use:
        advice = "Pass the same X and y, or fit with warm_start=False."
        check_same_rows(earlier, rows, targets, purpose, advice)
    if settings.oob_score and not all(one.sampling.n_draws for one in earlier.facts.all_bags):
        raise ValueError(
            "oob_score needs every tree to be a bootstrap of these rows, and the earlier "
            "trees are not. Pass oob_score=False, or warm_start=False."
        )


def _minds_copies(settings: Settings, n_rows: int, schema: Schema) -> bool:
    """Say whether copies would mislead: out of bag, or in the means that order categories."""
    is_bagged = settings.out_of_bag_use is not None and settings.draws_rows
    return is_bagged or bool(schema.n_levels.max() > max(FEW_LEVELS, n_rows // _LARGE_CATEGORY))
