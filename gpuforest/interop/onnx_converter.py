"""The forests as steps of a pipeline that skl2onnx converts. Importing this registers them.

skl2onnx stops at version 3 of ai.onnx.ml, which lacks the operator that `to_onnx` uses.
"""

from typing import Any

import numpy as np
import onnx
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types, shape_calculator, utils, utils_classifier
from sklearn.base import is_classifier

from gpuforest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
from gpuforest.estimators.quantile_forest import QuantileForestRegressor
from gpuforest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
from gpuforest.estimators.selection import OOBFeatureSelector
from gpuforest.export import ExportError
from gpuforest.export.onnx_graph import OnnxGraph

_FLOAT, _DOUBLE = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],  # skl2onnx's ensembles pass it on. A forest's are probabilities
}


def _set_shapes(operator: Any) -> None:
    model = operator.raw_operator
    utils.check_input_and_output_numbers(operator, input_count_range=1)
    n_rows, n_columns = operator.inputs[0].type.shape
    if n_columns not in (None, model.n_features_in_):
        raise ValueError(f"The input has {n_columns} features, not {model.n_features_in_}.")
    if is_classifier(model):
        shape_calculator.calculate_linear_classifier_output_shapes(operator)
        shares, steps = operator.outputs[1], operator.scope_inst.operators.values()
        if any(step.type == "SklearnZipMap" and shares in step.inputs for step in steps):
            shares.type = data_types.FloatTensorType(shares.type.shape)  # ZipMap takes no other
    elif isinstance(model, OOBFeatureSelector):
        kind = type(operator.inputs[0].type)
        operator.outputs[0].type = kind([n_rows, int(model.get_support().sum())])
    else:
        operator.outputs[0].type.shape = [n_rows, model.n_outputs_]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, X = operator.raw_operator, operator.inputs[0].full_name
    graph = OnnxGraph(onnx.GraphProto(), scope.get_unique_operator_name("gpuforest"))
    if isinstance(model, OOBFeatureSelector):
        results = [graph.apply("Gather", X, model.get_support(indices=True), axis=1)]
    else:
        _divide_in_scalers(graph, scope, container)
        results = [_mean_votes(graph, operator)]
        if is_classifier(model):
            if model.n_outputs_ > 1 and container.get_options(model, {"zipmap": True})["zipmap"]:
                raise ExportError("ZipMap holds one output. Pass options={'zipmap': False}.")
            results = _classify(graph, results[0], utils_classifier.get_label_classes(scope, model))
    for result, output in zip(results, operator.outputs, strict=True):
        graph.proto.node.add(op_type="Identity", input=[result], output=[output.full_name])
    container.initializers.extend(graph.proto.initializer)
    for node in graph.proto.node:
        version = 3 if node.domain else None
        container.add_node(node.op_type, [*node.input], [*node.output], node.domain, version)
        container.nodes[-1].attribute.extend(node.attribute)


def _divide_in_scalers(graph: OnnxGraph, scope: Any, container: Any) -> None:
    """Make earlier scalers divide, as scikit-learn's do. ONNX's Scaler multiplies by 1 / scale.

    Its last bit then differs, which moves a value that lies on a threshold, as whole numbers do.
    """
    steps = {step.outputs[0].full_name: step.raw_operator for step in scope.operators.values()}
    for node in container.nodes:
        scale = getattr(steps.get(node.output[0]), "scale_", None)
        if node.op_type == "Scaler" and scale is not None:
            offset = next(one.floats for one in node.attribute if one.name == "offset")
            X = graph.apply("Cast", node.input[0], to=_FLOAT)
            centred = graph.apply("Sub", X, np.array(offset, np.float32))
            node.op_type, node.domain = "Div", ""
            node.input[:] = centred, graph.constant(scale.astype(np.float32))
            del node.attribute[:]


def _mean_votes(graph: OnnxGraph, operator: Any) -> str:
    """Return (rows, outputs x the most classes). Any input takes the paths that it takes here."""
    from gpuforest.export.columns import require_plain_numbers  # these load Numba
    from gpuforest.export.onnx_trees import add_older_ensemble
    from gpuforest.export.source import checked_source

    model = operator.raw_operator._fitted_model()
    require_plain_numbers(model.facts.schema, "skl2onnx")
    source = checked_source(model, np.float32, False)  # the operator's result is float32
    X = graph.apply("Cast", operator.inputs[0].full_name, to=_DOUBLE)
    sums = add_older_ensemble(graph, X, source)
    means = graph.apply("Div", sums, np.float32(source.forest.n_trees))
    is_double = isinstance(operator.outputs[-1].type, data_types.DoubleTensorType)
    return graph.apply("Cast", means, to=_DOUBLE if is_double else _FLOAT)


def _classify(graph: OnnxGraph, means: str, classes: Any) -> list[str]:
    """Return labels and probabilities, shaped as skl2onnx shapes those of scikit-learn's forest."""
    if not isinstance(classes, list):
        winners = graph.apply("ArgMax", means, axis=1, keepdims=0)
        return [graph.apply("Gather", _as_labels(classes), winners), means]
    sizes = list(map(len, classes))
    means = graph.apply("Reshape", means, [-1, len(sizes), max(sizes)])
    winners = graph.apply("ArgMax", means, axis=2, keepdims=0)
    places = graph.apply("Add", winners, np.cumsum([0, *sizes[:-1]]))
    labels = graph.apply("Gather", _as_labels(np.concatenate(classes)), places)
    return [labels, graph.apply("Transpose", means, perm=[1, 0, 2])]


def _as_labels(classes: np.ndarray) -> np.ndarray:
    if isinstance(classes[0], str):
        return classes.astype(object)
    if (classes.astype(np.int64) != classes).any():
        raise ExportError("skl2onnx takes only strings and int64 as classes. Use to_onnx().")
    return classes.astype(np.int64)


for _kind in (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    OOBFeatureSelector,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
):
    _options = _CLASSIFIER_OPTIONS if _kind.__name__.endswith("Classifier") else None
    _alias = f"Gpuforest{_kind.__name__}"
    update_registered_converter(_kind, _alias, _set_shapes, _convert, options=_options)
