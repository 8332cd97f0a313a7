"""Replace slow operators by others that compute the same."""

import re
from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto

from onnx_eta.features.changes.editor import MICROSOFT, Editor
from onnx_eta.features.graph.protos import attributes_of, opsets_of, reads_in

_PRODUCT = re.compile(r"([^,]+),([^,]+)->(.*)")
_UNNAMED = "0123456789"  # for the axes of an ellipsis
_LONGEST_FRAME = 2048  # whose waves take 17 MB
_HEADS_AND_TOKENS = [0, 2, 1, 3]


def replace_einsums(editor: Editor) -> bool:
    """Write each Einsum of two operands as a MatMul between Transposes."""
    return editor.replace_nodes(lambda node: node.op_type == "Einsum" and _replace_einsum(editor, node))


def _replace_einsum(editor: Editor, node: NodeProto) -> bool:
    if not (found := _PRODUCT.fullmatch(attributes_of(node)["equation"].decode().replace(" ", ""))):
        return False
    shapes = [editor.tensors[name].assumed_shape for name in (*node.input, *node.output)]
    left, right, result = map(_spelled_out, found.groups(), shapes)
    summed = [each for each in left if each not in result]
    is_a_product = summed and set(summed) == set(right) - set(result)
    if not is_a_product or any(len(set(each)) < len(each) for each in (left, right)):
        return False
    if any(shapes[0][left.index(each)] != shapes[1][right.index(each)] for each in summed):
        return False  # one of them is broadcast

    # Each side's last free axis is the matrix's, and the others are broadcast. A side without one gets a 1.
    rows = [each for each in left if each not in right][-1:] or ["<"]
    columns = [each for each in right if each not in left][-1:] or [">"]
    batch = [each for each in result if each not in rows + columns]
    first = _as_matrices(editor, node.input[0], left, batch + rows, summed)
    second = _as_matrices(editor, node.input[1], right, batch + columns, summed)
    second = editor.add("Transpose", second, perm=[*range(len(batch)), len(batch) + 1, len(batch)])
    axes = batch + rows + columns
    product = editor.along("Squeeze", editor.add("MatMul", first, second), _places(axes, but=result))
    made = [each for each in axes if each in result]
    if made:
        product = editor.add("Transpose", product, perm=list(map(made.index, result)))
    editor.add("Identity", product, into=node.output[0])
    return True


def _spelled_out(term: str, shape: Sequence[int]) -> str:
    unnamed = len(shape) - len(term.replace("...", ""))
    return term.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])


def _as_matrices(editor: Editor, tensor: str, term: str, free: list[str], summed: list[str]) -> str:
    own = [each for each in free if each in term]
    tensor = editor.add("Transpose", tensor, perm=list(map(term.index, own + summed)))
    if len(summed) > 1:
        tensor = editor.add("Reshape", tensor, editor.constant([0] * len(own) + [-1]))
    return editor.along("Unsqueeze", tensor, _places(free, but=term))


def _places(axes: Sequence[str], *, but: str) -> list[int]:
    return [place for place, each in enumerate(axes) if each not in but]


def replace_stfts(editor: Editor) -> bool:
    """Write each STFT of a real signal as a convolution with the waves of its frequencies."""
    return editor.replace_nodes(lambda node: node.op_type == "STFT" and _replace_stft(editor, node))


def _replace_stft(editor: Editor, node: NodeProto) -> bool:
    names = [*node.input, "", ""][:4]
    signal, step, window, frame = (editor.tensors[name] for name in names)
    length = int((window.assumed_shape[0] if names[2] else frame.scalar) or 0)
    is_real = signal.dtype == TensorProto.FLOAT and signal.assumed_shape[2:] in ((), (1,))
    if not (is_real and step.scalar and 0 < length <= _LONGEST_FRAME):
        return False
    bins = length // 2 + 1 if attributes_of(node).get("onesided", 1) else length
    angles = -2 * np.pi * np.outer(range(bins), range(length)) / length
    waves = editor.constant(np.stack([np.cos(angles), np.sin(angles)], 1).reshape(-1, 1, length), "float32")
    samples = editor.add("Reshape", names[0], editor.constant([0, 1, -1]))
    filters = editor.add("Mul", waves, names[2]) if names[2] else waves
    spectra = editor.add("Conv", samples, filters, kernel_shape=[length], strides=[int(step.scalar)])
    frames = editor.add("Transpose", spectra, perm=[0, 2, 1])
    editor.add("Reshape", frames, editor.constant([0, 0, bins, 2]), into=node.output[0])
    return True


def fuse_attention(editor: Editor) -> bool:
    """Make one MultiHeadAttention of the attention that is written as products and a Softmax."""
    if all(node.op_type != "Softmax" for node in editor.graph.node):
        return False
    return editor.replace_nodes(_AttentionFuser(editor).replace)


class _AttentionFuser:
    def __init__(self, editor: Editor) -> None:
        self._editor, reads = editor, reads_in(editor.graph)
        self._makers = {node.output[0]: node for node in editor.graph.node if reads[node.output[0]] == 1}
        is_last_by_default = opsets_of(editor.model).get("ai.onnx", 0) >= 13
        self._last_axis = (-1, 3, None) if is_last_by_default else (-1, 3)

    def _made_by(self, name: str, *operators: str) -> NodeProto | None:
        node = self._makers.get(name)
        return node if node and node.op_type in operators else None

    def replace(self, node: NodeProto) -> bool:
        tensors = self._editor.tensors
        softmax = self._made_by(node.input[0], "Softmax") if node.op_type == "MatMul" else None
        if not softmax or attributes_of(softmax).get("axis") not in self._last_axis:
            return False
        scores, mask, scale = softmax.input[0], "", 1.0
        if masking := self._made_by(scores, "Add"):
            scores, mask = masking.input
        if (scaling := self._made_by(scores, "Mul", "Div")) and (factor := tensors[scaling.input[1]].scalar):
            scores, scale = scaling.input[0], factor if scaling.op_type == "Mul" else 1 / factor
        if not (product := self._made_by(scores, "MatMul")):
            return False
        operands = [*product.input, node.input[1]]
        shapes = [tensors[name].assumed_shape for name in operands]
        have_the_same_heads = all(len(each) == 4 and each[:2] == shapes[0][:2] for each in shapes)
        if not have_the_same_heads or tensors[scores].dtype != TensorProto.FLOAT:
            return False
        self._fuse(operands, mask, scale, shapes[0][1], node.output[0])
        return True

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
            square = editor.add("Concat", editor.constant([1, 1]), *lengths, axis=0)
            rest = ["", "", editor.add("Expand", mask, square)]
        fused = editor.add(
            "MultiHeadAttention", query, key, value, *rest, domain=MICROSOFT, num_heads=heads, scale=scale
        )
        apart = editor.add("Reshape", fused, editor.constant([0, 0, heads, -1]))
        editor.add("Transpose", apart, into=result, perm=_HEADS_AND_TOKENS)
