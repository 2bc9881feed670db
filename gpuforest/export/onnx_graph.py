"""A short way to write an ONNX graph."""

from typing import Any

import numpy as np

from gpuforest.export import import_target


class OnnxGraph:
    """Adds to a GraphProto in place, since a message is copied whenever it is put in another."""

    def __init__(self, proto: Any, name: str) -> None:
        self.onnx: Any = import_target("onnx")
        self.proto = proto
        proto.name = name

    def input(self, name: str, dtype: Any, *widths: int) -> str:
        self.proto.input.append(self._rows_of(name, dtype, widths))
        return name

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        self.proto.node.add(op_type="Identity", input=[value], output=[name])
        self.proto.output.append(self._rows_of(name, dtype, widths))

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Return the name of the result. An input is a name, or else a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        result = f"{self.proto.name}_{operator}_{len(self.proto.node)}"
        node = self.proto.node.add(op_type=operator, input=names, output=[result])
        self.set_attributes(node, **attributes)
        return result

    def constant(self, values: Any) -> str:
        name = f"{self.proto.name}_constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(self.onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def set_attributes(self, node: Any, **attributes: Any) -> None:
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                value = self.onnx.numpy_helper.from_array(value)
            node.attribute.append(self.onnx.helper.make_attribute(name, value))

    def _rows_of(self, name: str, dtype: Any, widths: tuple[int, ...]) -> Any:
        helper = self.onnx.helper
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *map(int, widths)])
