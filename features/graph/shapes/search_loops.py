"""BeamSearch and its kin, which hold a whole model and run its decoder once for each token."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from onnx_eta.features.graph.ir import ABSENT, Graph, MisfitError, Node, Pass, Tensor
from onnx_eta.features.graph.shapes.control_flow import Bodies
from onnx_eta.features.operators.domains.runtime import SEARCHES
from onnx_eta.features.operators.rule import shaped

_INT32 = TensorProto.INT32
_DECODER_PROMPT = 10  # the operand
_NOT_CACHES = {
    "input_ids",
    "position_ids",
    "attention_mask",
    "encoder_attention_mask",
    "encoder_hidden_states",
    "past_sequence_length",
    "beam_width",
    "cache_indirection",
}


class _Start(NamedTuple):
    """The run before the first step: of the encoder, or of the decoder on the whole prompt."""

    graph: Graph
    prompt: int | None
    """The tokens of a sequence that are given."""
    gives_a_token: bool
    step: Callable[[int | None], Graph]
    """The decoder for one token, after so many others."""


def settings_of(node: Node) -> list[Tensor]:
    """List the operands that decide the amount of work: `max_length`, `min_length` and any `num_beams`."""
    return [node.operand(index) for index in range(1, 4 if _has_beams(node) else 3)]


def _has_beams(node: Node) -> bool:
    return node.op.endswith("BeamSearch")


def _number(tensor: Tensor) -> int | None:
    return None if tensor.value is None else tensor.integers[0]


def _search(node: Node, bodies: Bodies) -> list[Tensor]:
    batch = node.inputs[0].ranked_shape[0]
    beams, returned = (_number(node.operand(index)) if _has_beams(node) else 1 for index in (3, 4))
    if beams is None and bodies.assume("has one beam"):
        beams = 1
    rows = batch and beams and batch * beams
    start = (_encode if "encoder" in node.attributes else _read_prompt)(node, bodies, rows)

    longest, steps = _number(node.inputs[1]), None
    if longest is not None and start.prompt is not None:
        if longest <= start.prompt:
            raise MisfitError(f"its max_length of {longest} leaves no room after {start.prompt} tokens")
        most = longest - start.prompt - start.gives_a_token
        cannot_end_early = (_number(node.operand(2)) or 0) >= longest - 1
        assumption = f"goes on to its max_length of {longest:,}"
        if cannot_end_early or not most or bodies.assume(assumption, at_most=True):
            steps = most
    elif bodies.assume("takes one step"):
        steps = 1
    first, *others = _steps(start, steps)
    node.passes = [first, Pass(start.graph, 1), *others]

    logits = first.graph.outputs[0]
    words = logits.shape[-1] if logits.shape else None
    if not _has_beams(node):
        return [shaped(_INT32, batch, longest), shaped(logits, batch, words)]
    new = None if longest is None or start.prompt is None else longest - start.prompt
    return [
        shaped(_INT32, batch, returned, longest),
        shaped(logits, batch, returned),
        shaped(logits, new, batch, beams, words),
        shaped(TensorProto.FLOAT, batch, returned, None, None, None),  # Whisper's attention to the sound
        shaped(logits, batch),
    ]


def _steps(start: _Start, steps: int | None) -> list[Pass]:
    """Let the middle one or two steps stand for them all, since a step's work grows in line with its past."""
    if steps is None or start.prompt is None:
        return [Pass(start.step(None), steps)]
    middle = start.prompt + start.gives_a_token - 1 + steps // 2
    if steps % 2 or not steps:
        return [Pass(start.step(middle), steps)]
    return [Pass(start.step(past), steps // 2) for past in (middle - 1, middle)]


def _read_prompt(node: Node, bodies: Bodies, rows: int | None) -> _Start:
    def decode(attribute: str, tokens: int | None, past: int | None) -> Graph:
        decoder = node.attributes[attribute]
        present = decoder.annotations[decoder.outputs[1]].tensor_type
        _, _, heads, _, width = [dim.dim_value or None for dim in present.shape.dim] or [None] * 5
        total = None if tokens is None or past is None else tokens + past
        named = {
            "input_ids": shaped(_INT32, rows, tokens),
            "position_ids": shaped(_INT32, rows, tokens),
            "attention_mask": shaped(_INT32, rows, total),
        }
        caches = [shaped(present.elem_type, 2, rows, heads, past, width)] * len(decoder.inputs)
        return _run(node, bodies, attribute, named, caches, past)

    prompt = node.inputs[0].ranked_shape[1]
    first = decode("init_decoder" if "init_decoder" in node.attributes else "decoder", prompt, 0)
    return _Start(first, prompt, True, partial(decode, "decoder", 1))


def _encode(node: Node, bodies: Bodies, rows: int | None) -> _Start:
    """Run the encoder, once for all beams. It ends with the keys and values that the decoder attends to."""
    source, prompt, encoder = node.inputs[0], node.operand(_DECODER_PROMPT), node.attributes["encoder"]
    batch, length = source.ranked_shape[:2]
    prompt = shaped(_INT32, batch, 1) if prompt is ABSENT else prompt
    others = [shaped(_INT32, batch, length) if "mask" in name else prompt for name in encoder.inputs[1:]]
    encoded = bodies.resolve("encoder", [each.copy() for each in (source, *others)], certain=True)
    for_each_beam = [shaped(each, rows, *each.shape[1:]) if each.shape else each for each in encoded.outputs]
    crossed = for_each_beam[-(len(set(node.attributes["decoder"].inputs) - _NOT_CACHES) // 2) :]
    _, heads, _, width = crossed[0].shape or [None] * 4
    named = {
        "input_ids": shaped(_INT32, rows, 1),
        "encoder_attention_mask": shaped(_INT32, rows, length),
        "encoder_hidden_states": for_each_beam[1],
    }

    def step(past: int | None) -> Graph:
        own = [shaped(crossed[0], rows, heads, past, width)] * len(crossed)
        return _run(node, bodies, "decoder", named, own + crossed, past)

    return _Start(encoded, prompt.ranked_shape[1], encoder.outputs[0] == "logits", step)


def _run(
    node: Node,
    bodies: Bodies,
    attribute: str,
    named: dict[str, Tensor],
    caches: Sequence[Tensor],
    past: int | None,
) -> Graph:
    """Resolve a decoder. Its caches are known by their order, and its other inputs by their names."""
    length = None if past is None else np.array([past], "i")
    named = named | {
        "past_sequence_length": Tensor("", _INT32, (1,), value=length),
        "beam_width": shaped(_INT32, 1),
        "cache_indirection": shaped(_INT32, node.inputs[0].ranked_shape[0], _number(node.operand(3)), past),
    }
    remaining = iter(caches)
    arguments = [named.get(name) or next(remaining, Tensor("")) for name in node.attributes[attribute].inputs]
    return bodies.resolve(attribute, [each.copy() for each in arguments], certain=True)


OPERATORS = dict.fromkeys(SEARCHES, _search)
