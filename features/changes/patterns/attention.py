"""Attention that is written as products and a Softmax, as one MultiHeadAttention."""

from onnx import NodeProto, TensorProto

from onnx_eta.features.changes.editor import MICROSOFT, Editor
from onnx_eta.features.per_operator.optimising.protos import attributes_of, reads_in

_HEADS_AND_TOKENS = [0, 2, 1, 3]


def fuse_attention(editor: Editor) -> bool:
    if all(node.op_type != "Softmax" for node in editor.graph.node):
        return False
    return editor.replace_nodes(_Fuser(editor).replace)


class _Fuser:
    def __init__(self, editor: Editor) -> None:
        self._editor, reads = editor, reads_in(editor.graph)
        self._makers = {node.output[0]: node for node in editor.graph.node if reads[node.output[0]] == 1}

    def _made_by(self, name: str, *operators: str) -> NodeProto | None:
        node = self._makers.get(name)
        return node if node and node.op_type in operators else None

    def replace(self, node: NodeProto) -> bool:
        tensors = self._editor.tensors
        softmax = self._made_by(node.input[0], "Softmax") if node.op_type == "MatMul" else None
        if not softmax or attributes_of(softmax).get("axis") not in (-1, 3, *[None] * self._defaults_to_last):
            return False
        scores, mask, scale = softmax.input[0], "", 1.0
        if masking := self._made_by(scores, "Add"):
            scores, mask = masking.input
        if (scaling := self._made_by(scores, "Mul", "Div")) and (factor := tensors[scaling.input[1]].scalar):
            scores, scale = scaling.input[0], factor if scaling.op_type == "Mul" else 1 / factor
        if not (product := self._made_by(scores, "MatMul")):
            return False
        operands = [*product.input, node.input[1]]
        shapes = [tensors[name].assumed_dims for name in operands]
        if {(len(each), each[:2]) for each in shapes} != {(4, shapes[0][:2])} or tensors[
            scores
        ].dtype != TensorProto.FLOAT:
            return False
        self._fuse(operands, mask, scale, shapes[0][1], node.output[0])
        return True

    @property
    def _defaults_to_last(self) -> bool:
        return any(not each.domain and each.version >= 13 for each in self._editor.model.opset_import)

    def _fuse(self, operands: list[str], mask: str, scale: float, heads: int, result: str) -> None:
        editor, orders = self._editor, [_HEADS_AND_TOKENS, [0, 3, 1, 2], _HEADS_AND_TOKENS]
        query, key, value = (
            editor.add("Reshape", editor.add("Transpose", name, perm=order), editor.constant([0, 0, -1]))
            for name, order in zip(operands, orders, strict=True)
        )
        rest = []
        if mask:  # it may not be broadcast over the tokens
            lengths = (
                editor.add("Gather", editor.add("Shape", each), editor.constant([1])) for each in (query, key)
            )
            rest = [
                "",
                "",
                editor.add("Expand", mask, editor.add("Concat", editor.constant([1, 1]), *lengths, axis=0)),
            ]
        fused = editor.add(
            "MultiHeadAttention", query, key, value, *rest, domain=MICROSOFT, num_heads=heads, scale=scale
        )
        apart = editor.add("Reshape", fused, editor.constant([0, 0, heads, -1]))
        editor.add("Transpose", apart, into=result, perm=_HEADS_AND_TOKENS)
