"""ONNX nodes written as expressions."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

#: From here on the operators that we use have their present form.
LEAST_OPSET = 13


class Graph:
    """Adds nodes to a skl2onnx container. A value is the name of a tensor, or a constant."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope = scope
        self.container = container

    def __call__(self, operator: str, *values: Any, output: str = "", **attributes: Any) -> str:
        output = output or self.scope.get_unique_variable_name(f"svmkit_{operator}")
        self.container.add_node(
            operator,
            [value if isinstance(value, str) else self._constant(value) for value in values],
            [output],
            op_version=self.container.target_opset,
            name=self.scope.get_unique_operator_name(f"svmkit_{operator}"),
            **attributes,
        )
        return output

    def doubles(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def integers(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.INT64)

    def take(self, value: Any, indices: Any, axis: int = 1) -> str:
        return self("Gather", value, indices, axis=axis)

    def sum(self, value: str, axis: int = 1, keep: bool = True) -> str:
        return self("ReduceSum", value, [axis], keepdims=int(keep))

    def argmax(self, value: str) -> str:
        """Return a column with the index of each row's first maximum."""
        return self("ArgMax", value, axis=1)

    def pick(self, value: str, indices: str) -> str:
        """Return a column with each row's entry at its index."""
        return self("GatherElements", value, indices, axis=1)

    def max(self, value: str) -> str:
        return self.pick(value, self.argmax(value))  # ReduceMax changes its form at opset 18

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = self.scope.get_unique_variable_name("svmkit_constant")
        if array.dtype.kind in "OU":
            kind = TensorProto.STRING
            content = [text.encode() for text in array.tolist()]
            self.container.add_initializer(name, kind, array.shape, content)
        else:
            array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            self.container.add_initializer(name, kind, array.shape, numpy_helper.from_array(array))
        return name
