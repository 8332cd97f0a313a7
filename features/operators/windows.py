"""The sizes that a sliding window leaves, as ONNX Runtime's kernels compute them.

The standard's inference gives others for some paddings, and refuses some forms that run.
"""

from typing import NamedTuple

from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, MisfitError, Node, Tensor
from onnx_eta.features.graph.shapes.standard_inference import infer_outputs
from onnx_eta.features.operators.rule import require_equal, shaped


class _Side(NamedTuple):
    """One spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


def _sides(node: Node, kernel: tuple[int, ...]) -> list[_Side | None]:
    """List the spatial axes, with None for one whose size is open."""
    rank, given = len(kernel), node.attributes
    require_equal("axes", len(node.inputs[0].ranked_shape), rank + 2)
    strides, dilations = (given.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = given.get("pads") or [0] * 2 * rank
    sides = zip(
        node.inputs[0].ranked_shape[2:], kernel, strides, dilations, pads[:rank], pads[rank:], strict=True
    )
    return [None if size is None else _Side(size, *rest) for size, *rest in sides]


def _padding(node: Node) -> bytes:
    return node.attributes.get("auto_pad") or b"NOTSET"


def _pooled_size(side: _Side, padding: bytes, ceil_mode: bool) -> int:
    before, both = (side.before, side.before + side.after) if padding == b"NOTSET" else (0, 0)
    if b"SAME" in padding:  # as if it had no dilation
        both = (side.size - 1) // side.stride * side.stride + side.kernel - side.size
        before = int((both + (padding == b"SAME_LOWER")) / 2)
    room = side.size + both - side.span
    if not ceil_mode:
        return int(room / side.stride) + 1  # towards zero, so a window may overhang a small image
    moves = -(-room // side.stride)
    return moves + (moves * side.stride < side.size + before)  # none starts in the padding at the end


def pooled(node: Node) -> list[Tensor]:
    sizes = [
        side and _pooled_size(side, _padding(node), bool(node.attributes.get("ceil_mode")))
        for side in _sides(node, tuple(node.attributes["kernel_shape"]))
    ]
    shape = *node.inputs[0].ranked_shape[:2], *sizes
    return [shaped(node.inputs[0], *shape), shaped(TensorProto.INT64, *shape)]


def convolved(node: Node) -> list[Tensor]:
    """Shape a convolution. Its usual form takes a tenth of the time of the standard's inference."""
    image, weights = node.inputs[:2]
    shape, filters = image.static_shape_or_none, weights.static_shape_or_none
    if image.dtype and shape and filters and _padding(node) == b"NOTSET":
        sides = filter(None, _sides(node, node.attributes.get("kernel_shape") or filters[2:]))
        sizes = [(each.size + each.before + each.after - each.span) // each.stride + 1 for each in sides]
        if min(sizes, default=0) > 0:
            return [shaped(image, shape[0], filters[0], *sizes)]
    return infer_outputs(node)


def _spread_size(side: _Side, padding: bytes, extra: int) -> int:
    whole = (side.size - 1) * side.stride + side.span + extra
    return min(whole, side.size * side.stride) if b"SAME" in padding else whole - side.before - side.after


def spread(node: Node) -> list[Tensor]:
    """Shape a transposed convolution."""
    image, (channels, filters, *kernel) = node.inputs[0], node.inputs[1].static_shape
    sides = _sides(node, tuple(kernel))
    require_equal("channels", image.ranked_shape[1], channels)
    extras = node.attributes.get("output_padding") or [0] * len(kernel)
    sizes = node.attributes.get("output_shape", [])[-len(kernel) :] or [
        side and _spread_size(side, _padding(node), extra) for side, extra in zip(sides, extras, strict=True)
    ]
    if 0 in sizes:
        raise MisfitError("its padding leaves no output")
    return [shaped(image, image.ranked_shape[0], filters * node.attributes.get("group", 1), *sizes)]


def framed(node: Node) -> list[Tensor]:
    """Shape an STFT. A real signal may lack its last axis."""
    signal, step, window, given_length = map(node.operand, range(4))
    batch, samples, *_ = signal.ranked_shape
    length = None if given_length.value is None else given_length.integers[0]
    if window is not ABSENT and window.static_shape_or_none:
        length = window.static_shape_or_none[0]
    frames = None
    if samples is not None and length is not None and step.value is not None:
        if length > samples:
            raise MisfitError("its window is longer than its signal")
        frames = (samples - length) // step.integers[0] + 1
    bins = length // 2 + 1 if length and node.attributes.get("onesided", 1) else length
    return [shaped(signal, batch, frames, bins, 2)]
