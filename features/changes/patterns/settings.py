"""What an exporter's settings decide: open sizes, maps of scores, and the arithmetic for packed weights."""

from onnx import NodeProto, TensorProto, helper

from onnx_eta.features.changes.editor import Editor
from onnx_eta.features.changes.precisions.int4 import INT8_ARITHMETIC
from onnx_eta.features.graph.protos import attributes_of, nodes_in, remove


def fix_shapes(editor: Editor) -> bool:
    changed = False
    for info in (each for each in editor.graph.input if each.name not in editor.stored):
        sizes = editor.tensors[info.name].assumed_shape
        for dim, size in zip(info.type.tensor_type.shape.dim, sizes, strict=False):
            if dim.dim_value <= 0 < size:
                dim.dim_value, changed = size, True
    editor.graph.ClearField("value_info")
    return changed


def drop_zipmaps(editor: Editor) -> bool:
    """Give the matrix of scores, with a column for each class, in place of each ZipMap's maps."""
    outputs = {info.name: info for info in editor.graph.output}

    def replace(node: NodeProto) -> bool:
        if node.op_type != "ZipMap" or node.output[0] not in outputs:
            return False
        editor.add("Identity", node.input[0], into=node.output[0])
        axes = [None] * len(editor.tensors[node.input[0]].assumed_shape)
        outputs[node.output[0]].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, axes))
        return True

    return editor.replace_nodes(replace)


def raise_accuracy_levels(editor: Editor) -> bool:
    nodes = [node for node in nodes_in(editor.graph) if node.op_type == "MatMulNBits"]
    slow = [node for node in nodes if attributes_of(node).get("accuracy_level") != INT8_ARITHMETIC]
    for node in slow:
        remove(node.attribute, lambda each: each.name == "accuracy_level")
        node.attribute.append(helper.make_attribute("accuracy_level", INT8_ARITHMETIC))
    return bool(slow)
