"""An honest forest as members of a document, and back."""

from typing import Any

import numpy as np

from gpuforest.engines.objectives import CAUSAL, VARIANCE
from gpuforest.model.honest.fitted import HonestModel, Residuals, Scale
from gpuforest.model.honest.moments import MEAN_WIDTH, SLOPE_WIDTH
from gpuforest.storage.fields import LARGEST, SMALLEST, Fields
from gpuforest.storage.model_file import describe_model, read_model


def describe_honest(model: HonestModel) -> dict[str, Any]:
    document = describe_model(model.trees) | {"scale": model.scale._asdict()}
    return document | ({"residuals": model.residuals._asdict()} if model.residuals else {})


def read_honest(fields: Fields, is_causal: bool) -> HonestModel:
    trees = read_model(fields, [CAUSAL if is_causal else VARIANCE])
    width = SLOPE_WIDTH if is_causal else MEAN_WIDTH
    fields.check(trees.facts.n_outputs == width, "n_outputs", "is not the number of moments")
    bags, *later = trees.facts.all_bags
    sampling = bags.sampling
    is_honest = (
        sampling.in_halves and sampling.n_draws and not (sampling.replace or sampling.strata)
    )
    is_whole = bags.fingerprint is not None and not later
    fields.check(is_honest and is_whole, "stages", "is not that of honest trees")
    part = fields.part("scale")
    offset = part.number("offset", float, -LARGEST, LARGEST)
    scale = Scale(offset, part.number("unit", float, SMALLEST, LARGEST))
    residuals = _read_residuals(fields.part("residuals"), bags.n_rows) if is_causal else None
    return HonestModel(trees, scale, residuals)


def _read_residuals(fields: Fields, n_rows: int) -> Residuals:
    vectors = [
        fields.reals(name, (n_rows,), -LARGEST, LARGEST).astype(np.float64)
        for name in Residuals._fields[:-2]
    ]
    least = fields.number("least_variance", float, SMALLEST, LARGEST)
    return Residuals._make([*vectors, fields.get("is_binary", bool), least])
