"""The operators that ONNX Runtime writes for its own layouts: channels in blocks, and channels last."""

from dataclasses import replace

from onnx_eta.features.graph.ir import Node, Tensor
from onnx_eta.features.operators import products, windows
from onnx_eta.features.operators.domains import standard
from onnx_eta.features.operators.domains.standard import CHEAP, FIRST_TWO
from onnx_eta.features.operators.rule import COPY, Rule, each, like, on_twin, shaped, with_outputs

BLOCKED, CHANNELS_LAST = "com.microsoft.nchwc", "com.ms.internal.nhwc"
POOLS = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")


def _reordered(node: Node) -> list[Tensor]:
    source, last = node.inputs[0], node.attributes.get("channels_last")
    if "channels" in node.attributes:
        (batch, _, *space), channels = source.ranked_shape, node.attributes["channels"]
        return [shaped(source, batch, *space, channels) if last else shaped(source, batch, channels, *space)]
    sizes = source.static_shape
    batch, channels, *sides = (sizes[0], sizes[-1], *sizes[1:-1]) if last else sizes
    # The size of a block is the machine's, so a file doesn't say it.
    return [shaped(source, batch, channels + -channels % node.attributes.get("block", 1), *sides)]


def _upsampled(node: Node) -> list[Tensor]:
    sizes = zip(node.inputs[0].static_shape, node.attributes["scales"], strict=True)
    return [shaped(node.inputs[0], *(size * scale for size, scale in sizes))]


def _channels_last(op: str, operands: slice = slice(1)) -> Rule:
    """Make the rule of `op` on a transposed image. A convolution's weights are as the standard has them."""
    rule = like(op, standard.RULES[op], operands)
    return on_twin(rule, lambda node: replace(node, attributes={**node.attributes, "channels_last": 1}))


RULES = {
    # Its weights are padded to whole blocks, so they say nothing of its input's channels.
    f"{BLOCKED}::Conv": like("Conv", with_outputs(products.CONV, windows.convolved), FIRST_TWO),
    **{f"{BLOCKED}::{op}": like(op, standard.RULES[op]) for op in POOLS},
    **each("ReorderInput ReorderOutput", with_outputs(COPY, _reordered), BLOCKED),
    f"{BLOCKED}::Upsample": with_outputs(CHEAP, _upsampled),
    **{f"{CHANNELS_LAST}::{op}": _channels_last(op) for op in POOLS},
    **{f"{CHANNELS_LAST}::{op}": _channels_last(op, FIRST_TWO) for op in ("Conv", "ConvTranspose")},
    "com.microsoft::NhwcFusedConv": _channels_last("Conv", FIRST_TWO),
    "com.microsoft::NhwcMaxPool": _channels_last("MaxPool"),
}
