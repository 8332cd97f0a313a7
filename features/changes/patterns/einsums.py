"""An Einsum of two operands, as a MatMul between Transposes."""

import re
from collections.abc import Sequence

from onnx import NodeProto

from onnx_eta.features.changes.editor import Editor
from onnx_eta.features.per_operator.optimising.protos import attributes_of

_PRODUCT = re.compile(r"([^,]+),([^,]+)->(.*)")
_UNNAMED = "0123456789"  # for the axes of an ellipsis


def replace_einsums(editor: Editor) -> bool:
    return editor.replace_nodes(lambda node: node.op_type == "Einsum" and _replace(editor, node))


def _replace(editor: Editor, node: NodeProto) -> bool:
    if not (found := _PRODUCT.fullmatch(attributes_of(node)["equation"].decode().replace(" ", ""))):
        return False
    shapes = [editor.tensors[name].assumed_dims for name in (*node.input, *node.output)]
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
