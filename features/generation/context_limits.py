"""The most tokens that a model can hold, by its configuration and by the tables in its graph."""

from collections.abc import Iterator, Mapping
from typing import Any

import onnx

_LIMITS = ["max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len", "n_ctx"]
_ANGLES = {"GroupQueryAttention": 7, "RotaryEmbedding": 2}  # the operand with a row for each position
_KEEPS_POSITIONS = {"Cast", "Reshape", "Squeeze", "Unsqueeze"}


def configured_limit(config: Mapping[str, Any]) -> int | None:
    """Of a transformers configuration."""
    return next((size for key in _LIMITS if type(size := config.get(key)) is int and size > 0), None)


def table_limits(graph: onnx.GraphProto) -> Iterator[int]:
    tables = {each.name: each.dims[0] for each in graph.initializer if len(each.dims) == 2}
    positions = {"position_ids"}
    for node in graph.node:
        operand = _ANGLES.get(node.op_type, len(node.input))
        if node.op_type in _KEEPS_POSITIONS and positions.intersection(node.input[:1]):
            positions.update(node.output)
        elif node.op_type == "Gather" and positions.intersection(node.input[1:]):
            operand = 0
        yield from (tables[name] for name in node.input[operand : operand + 1] if name in tables)
