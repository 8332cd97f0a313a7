"""As `quantize_dynamic`: int8 weights, and activations that are quantised anew in each run."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from onnx import NodeProto, TensorProto

from onnx_eta.features.changes.editor import MICROSOFT, Editor
from onnx_eta.features.per_operator.optimising.protos import attributes_of

EVERY_OPERATOR = ("MatMul", "Conv", "Gather", "LSTM", "Attention")


class _Quantised(NamedTuple):
    codes: str
    scale: str
    zero_point: str


def quantise_dynamically(editor: Editor, operators: Collection[str] = EVERY_OPERATOR) -> bool:
    quantiser = _Quantiser(editor)
    editor.replace_nodes(quantiser.split_gemm)
    return editor.replace_nodes(
        lambda node: (node.op_type in operators and quantiser.replace(node)) or quantiser.follow(node)
    )


class _Quantiser:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._quantised = editor, cache(self._quantise)
        self._in_int8: dict[str, _Quantised] = {}

    def split_gemm(self, node: NodeProto) -> bool:
        editor, given = self._editor, attributes_of(node) if node.op_type == "Gemm" else None
        if given is None or given.get("transA") or (given.get("alpha", 1), given.get("beta", 1)) != (1, 1):
            return False
        left, right, *bias = filter(None, node.input)
        if given.get("transB"):
            weight = editor.stored.get(right)
            right = (
                editor.hollow(weight, weight.data_type, weight.dims[::-1])
                if weight
                else editor.add("Transpose", right)
            )
        product = editor.add("MatMul", left, right, into="" if bias else node.output[0])
        for each in bias:
            editor.add("Add", product, each, into=node.output[0])
        return True

    def replace(self, node: NodeProto) -> bool:
        editor, op, given = self._editor, node.op_type, attributes_of(node)
        weights = {"Gather": node.input[:1], "LSTM": node.input[1:3]}.get(op, node.input[1:2])
        if not all(map(editor.float_weight, weights)) or "qkv_hidden_sizes" in given:
            return False
        if op == "Gather":
            table = self._quantised(node.input[0])
            codes = editor.add("Gather", table.codes, node.input[1], **given)
            editor.add("DequantizeLinear", codes, *table[1:], into=node.output[0])
        elif op == "LSTM":
            self._recurrence(node)
        elif op == "Attention":
            (x, w), (bias, mask, past) = map(self._quantised, node.input[:2]), [*node.input[2:], "", ""][:3]
            operands = [x.codes, w.codes, bias, x.scale, w.scale, mask, x.zero_point, w.zero_point, past]
            editor.add_node("QAttention", operands, node.output, domain=MICROSOFT, **given)
        else:
            self._product(node)
        return True

    def follow(self, node: NodeProto) -> bool:
        """A weight that one node has had quantised, such as a tied embedding, is so for the others too."""
        editor = self._editor
        if self._in_int8.keys().isdisjoint(node.input):
            return False
        if node.op_type == "Transpose":
            weight = self._in_int8[node.input[0]]
            moved = weight._replace(codes=editor.add("Transpose", weight.codes, **attributes_of(node)))
            editor.add("DequantizeLinear", *moved, into=node.output[0])
        else:
            operands = [
                editor.add("DequantizeLinear", *self._in_int8[name]) if name in self._in_int8 else name
                for name in node.input
            ]
            editor.add_copy(node).input[:] = operands
        return True

    def _product(self, node: NodeProto) -> None:
        editor, (x, w), bias = self._editor, map(self._quantised, node.input[:2]), "".join(node.input[2:])
        operands = x.codes, w.codes, x.zero_point, w.zero_point
        sums = editor.add(
            "Cast",
            editor.add(f"{node.op_type}Integer", *operands, **attributes_of(node)),
            to=TensorProto.FLOAT,
        )
        scaled = editor.add(
            "Mul", sums, editor.add("Mul", x.scale, w.scale), into="" if bias else node.output[0]
        )
        if bias:
            by_channel = editor.constant([1, -1, *[1] * (len(editor.stored[node.input[1]].dims) - 2)])
            editor.add("Add", scaled, editor.add("Reshape", bias, by_channel), into=node.output[0])

    def _recurrence(self, node: NodeProto) -> None:
        editor, codes, grids = self._editor, [], []
        for weight in (editor.stored[name] for name in node.input[1:3]):
            directions, gates, depth = weight.dims
            codes.append(editor.hollow(weight, TensorProto.INT8, [directions, depth, gates]))
            grids += [
                editor.constant([0.01] * directions, "float32"),
                editor.constant([0] * directions, "int8"),
            ]
        operands = [node.input[0], *codes, *[*node.input[3:], *[""] * 5][:5], *grids]
        given = {name: value for name, value in attributes_of(node).items() if name != "layout"}
        editor.add_node("DynamicQuantizeLSTM", operands, node.output, domain=MICROSOFT, **given)

    def _quantise(self, name: str) -> _Quantised:
        editor = self._editor
        if not (weight := editor.float_weight(name)):
            return _Quantised(
                *editor.add_node("DynamicQuantizeLinear", [name], [editor.new_name() for _ in range(3)])
            )
        # ONNX Runtime would merge the nodes that read equal scales.
        scale = editor.constant(1 + len(editor.graph.initializer), "float32")
        codes = editor.hollow(weight, TensorProto.INT8, weight.dims)
        return self._in_int8.setdefault(name, _Quantised(codes, scale, editor.constant(0, "int8")))
