"""ONNX nodes written as expressions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from svmkit._interchange.exporting import refusal
from svmkit._typing import Floats

#: From here on the operators that we use have their present form.
LEAST_OPSET = 13
TINY = float(np.finfo(float).tiny)
_MOST_BYTES = 2**31 - 2**20  # of a protobuf message, less room for the nodes


class Graph:
    """Adds nodes to a skl2onnx container. A value is the name of a tensor, or a constant."""

    def __init__(self, scope: Any, container: Any, model: Any) -> None:
        self.scope = scope
        self.container = container
        self.model = model
        # With those of the steps and members so far.
        self._n_bytes = sum(8 * math.prod(tensor.dims) for tensor in container.initializers)

    def check_room(self, shape: tuple[int, ...]) -> None:
        """Raise unless the file can hold one more array of this shape."""
        if self._n_bytes + 8 * math.prod(map(int, shape)) > _MOST_BYTES:
            reason = f"with a dense array of shape {shape}, it passes the 2 GB that a file can hold"
            raise refusal(self.model, "ONNX", reason)

    def __call__(self, operator: str, *values: Any, output: str = "", **attributes: Any) -> str:
        output = output or self.scope.get_unique_variable_name(f"svmkit_{operator}")
        self.container.add_node(
            operator,
            [value if isinstance(value, str) else self.constant(value) for value in values],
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

    def sum_over_features(self, term: Callable[..., str], X: str, vectors: Floats) -> str:
        """Return the sum of `term(node, sample's feature, vector's feature)` for each pair.

        It is a loop, because all terms at once would take samples x vectors x features values.
        """
        nodes = []

        def named() -> str:
            return self.scope.get_unique_variable_name("svmkit_loop")

        def node(operator: str, *inputs: str) -> str:
            nodes.append(helper.make_node(operator, inputs, [output := named()]))
            return output

        total, a, b = inputs = [named() for _ in range(3)]
        names = [*inputs, node("Add", total, term(node, a, b))]
        typed = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in names]
        body = helper.make_graph(nodes, named(), typed[:3], typed[3:])
        zeros = self("Mul", self.take(X, [0]), np.zeros(len(vectors)))
        columns = self("Unsqueeze", self("Transpose", X), [2])
        return self("Scan", zeros, columns, vectors.T, body=body, num_scan_inputs=2)

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self.check_room(array.shape)
        self._n_bytes += 8 * array.size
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
