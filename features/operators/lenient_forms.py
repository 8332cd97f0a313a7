"""Forms that ONNX Runtime runs and the standard's inference refuses or gets wrong, put in a form it knows."""

from dataclasses import replace

from onnx_eta.features.graph.ir import ABSENT, Node, Tensor
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators.rule import shaped

_AXES_FROM_THE_END = 11  # the version since which the standard has them


def with_any_axis(node: Node) -> list[Tensor]:
    """Infer the outputs, letting an axis count from the end in every version."""
    version = max(node.version, _AXES_FROM_THE_END)
    return infer_outputs(Node(node.op, node.inputs, node.outputs, node.attributes, version))


def squeezed(node: Node) -> list[Tensor]:
    """Infer a Squeeze, taking an empty list of axes for none."""
    return with_any_axis(replace(node, inputs=node.inputs[:1]) if node.operand(1).shape == (0,) else node)


def joined(node: Node) -> list[Tensor]:
    """Infer a Concat, whose empty operands may have any shape. If all are empty, the first has the say."""
    if filled := [tensor for tensor in node.inputs if 0 not in (tensor.shape or ())]:
        return with_any_axis(replace(node, inputs=filled))
    shape = list(node.inputs[0].ranked_shape)
    axis = node.attributes.get("axis", 1) % len(shape)
    lengths = [size for tensor in node.inputs for size in tensor.ranked_shape[axis : axis + 1]]
    shape[axis] = None if None in lengths else sum(filter(None, lengths))
    return [shaped(node.inputs[0], *shape)]


def with_scalars(node: Node) -> list[Tensor]:
    """Infer the outputs, taking a vector of one element for a scalar."""
    scalars = [
        t if t is ABSENT or t.shape != (1,) else Tensor("", t.dtype, (), value=t.value) for t in node.inputs
    ]
    return infer_outputs(replace(node, inputs=scalars))


def broadcast(node: Node) -> list[Tensor]:
    """Infer the outputs, letting either operand be the smaller one."""
    return infer_outputs(Node("Mul", node.inputs, node.outputs, version=14))


def spectrum(node: Node) -> list[Tensor]:
    """Infer a DFT, letting a complex signal have a one-sided transform too."""
    signal, *others = node.inputs
    if signal.shape and node.attributes.get("onesided") and not node.attributes.get("inverse"):
        signal = shaped(signal, *signal.shape[:-1], 1)
    return infer_outputs(replace(node, inputs=[signal, *others]))
