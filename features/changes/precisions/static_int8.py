"""As `quantize_static`: a QuantizeLinear and a DequantizeLinear around each operator that it knows."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from onnx import NodeProto, TensorProto

from onnx_eta.columns import names
from onnx_eta.features.changes.editor import Editor
from onnx_eta.features.per_operator.optimising.protos import reads_in

_WITH_A_BIAS = names("Conv ConvTranspose Gemm InstanceNormalization LayerNormalization BatchNormalization")
_WHOLE = names("MatMul Add Mul ArgMax LeakyRelu Sigmoid GlobalAveragePool Concat Softmax CumSum Pad")
# Their results are on the grid of their first operand, if that has one.
_MOVING = names("Reshape Transpose Squeeze Unsqueeze Flatten Resize MaxPool AveragePool Slice TopK")
_LOOKUPS = names("Gather GatherElements")


def quantise_statically(editor: Editor) -> bool:
    quantiser = _Quantiser(editor)
    editor.replace_nodes(quantiser.replace)
    return bool(quantiser.grids)


class _Quantiser:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._reads = editor, reads_in(editor.graph)
        self.grids: dict[str, str] = {}
        """For each tensor that is quantised, the one whose scale it has."""
        self._biases: dict[str, tuple[str, str]] = {}
        self._cut_off: dict[str, str] = {}  # an activation's operand, with its result
        self._made = {name for node in editor.graph.node for name in node.output}
        self._grid, self._given = cache(self._new_grid), cache(self._dequantised)
        self._scales: dict[str, np.float32] = {}
        for node in editor.graph.node:
            self._mark(node)

    def _mark(self, node: NodeProto) -> None:
        op, first = node.op_type, "".join(node.input[:1])
        if op in _WITH_A_BIAS:
            self._give_grids([*node.input[:2], *node.output])
            self._biases |= {
                name: (first, node.input[1]) for name in node.input[2:3] if self._editor.float_weight(name)
            }
        elif op in _WHOLE:
            self._give_grids([*node.input, *node.output])
        elif op == "Where" and all(name in self.grids for name in node.input[1:]):
            self._give_grids(node.output)
        elif op in ("Relu", "Clip") and first in self.grids:
            self._give_grids(node.output)
            if self._reads[first] == 1 and first in self._made:  # the grid's lower end does its work
                self._cut_off[first] = node.output[0]
        elif op == "Split" or (op in _LOOKUPS and self._editor.float_weight(first)):
            self._give_grids([first])
        if op in (*_MOVING, *_LOOKUPS, "Split") and first in self.grids:
            self.grids |= dict.fromkeys(node.output if op == "Split" else node.output[:1], self.grids[first])

    def _give_grids(self, tensors: Iterable[str]) -> None:
        for name in tensors:
            if name and self._editor.tensors[name].dtype == TensorProto.FLOAT:
                self.grids.setdefault(name, name)

    def replace(self, node: NodeProto) -> bool:
        editor = self._editor
        if node.op_type in ("Relu", "Clip") and node.input[0] in self._cut_off:
            return True
        operands = [name if name in self._made else self._given(name) for name in node.input]
        copy = editor.add_copy(node)
        copy.input[:] = operands
        for place, name in enumerate(node.output):
            while name in self._cut_off:
                name = self._cut_off[name]
            if name in self.grids:
                copy.output[place], grid = editor.new_name(), self._grid(self.grids[name])
                editor.add(
                    "DequantizeLinear",
                    editor.add("QuantizeLinear", copy.output[place], *grid),
                    *grid,
                    into=name,
                )
        return True

    def _dequantised(self, name: str) -> str:
        """Of an input or a weight."""
        editor, weight = self._editor, self._editor.float_weight(name)
        if weight and name in self._biases:
            scale = np.prod([self._scale(self.grids.get(each, each)) for each in self._biases[name]])
            grid = editor.constant([scale], "float32"), editor.constant(0, "int32")
            return editor.add(
                "DequantizeLinear", editor.hollow(weight, TensorProto.INT32, weight.dims), *grid
            )
        if name not in self.grids:
            return name
        grid = self._grid(self.grids[name])
        codes = (
            editor.hollow(weight, TensorProto.INT8, weight.dims)
            if weight
            else editor.add("QuantizeLinear", name, *grid)
        )
        return editor.add("DequantizeLinear", codes, *grid)

    def _scale(self, name: str) -> np.float32:
        """Each has its own, since ONNX Runtime drops a pair of nodes between equal ones."""
        return self._scales.setdefault(name, np.float32(0.01 + 1e-5 * len(self._scales)))

    def _new_grid(self, name: str) -> tuple[str, str]:
        zero_point = -128 if name in self._cut_off.values() else 0
        return self._editor.constant(self._scale(name), "float32"), self._editor.constant(zero_point, "int8")
