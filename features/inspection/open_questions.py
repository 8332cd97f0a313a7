"""Say what a file leaves open, what would settle it, and what was assumed instead."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from onnx_eta.features.graph.ir import ABSENT, Graph, Node, Tensor
from onnx_eta.features.graph.reading.constants import is_small
from onnx_eta.features.graph.reading.program import Program
from onnx_eta.features.graph.shapes.search_loops import settings_of
from onnx_eta.features.operators import RULES
from onnx_eta.features.operators.domains.runtime import SEARCHES

BODY_COUNTS_ONCE = "The features count a loop's body once, however often it runs."
_MOST_NAMED = 3


def open_questions(graph: Graph, outputs: Mapping[str, Tensor]) -> list[str]:
    nodes = list(graph.all_nodes())
    questions = []
    if unsized := [node for node in nodes if not all(output.is_static for output in node.outputs)]:
        causes = [node for node in unsized if all(tensor.is_static for tensor in node.inputs)] or unsized
        steering = [tensor for node in causes if node.op in RULES for tensor in _steering(node)]
        questions.append(
            f"The output sizes of {len(unsized):,} of {len(nodes):,} nodes, from {_named(causes)} on, "
            f"depend on the data or are unknown. The features count each such size as 1.{_remedy(steering)}"
            + _how_to_state(outputs)
        )
    if branches := [node for node in nodes if node.op == "If"]:
        questions.append(
            f"The branch of {_named(branches)} depends on the data, so the features count both."
            + _remedy(node.inputs[0] for node in branches)
        )
    loops = [node for node in nodes if node.passes and node.op != "If"]
    endless = [node for node in loops if node.passes[0].runs is None]
    if searches := [node for node in endless if node.op in SEARCHES]:
        questions.append(
            f"The number of steps of {_named(searches)} depends on where its text ends, unless its "
            "min_length is one less than its max_length."
            + _remedy(tensor for node in searches for tensor in settings_of(node))
        )
    if uncounted := [node for node in endless if node.op not in SEARCHES]:
        steering = [tensor for node in uncounted if node.op == "Loop" for tensor in _ending(node)]
        remedy = _remedy(steering) or " Or it has more trips than can be followed one by one."
        questions.append(f"The trip count of {_named(uncounted)} depends on the data.{remedy}")
    if any(len(node.passes) > 1 or node.passes[0].runs != 1 for node in loops):
        questions.append(BODY_COUNTS_ONCE)
    return questions


def _how_to_state(outputs: Mapping[str, Tensor]) -> str:
    for name, output in outputs.items():
        if output.shape and None in output.shape and output.items is None:
            pattern = "x".join("N" if size is None else str(size) for size in output.shape)
            return (
                f" You can state the output's size with --shape {shlex.quote(f'{name}={pattern}')}, or with "
                "--audio-seconds if it is speech; `onnx-eta measure --inputs F --save-sizes S` finds all."
            )
    return ""


def hidden_products(graph: Graph, counted_macs: int | None) -> list[str]:
    """List the operators without a rule whose work can't be taken for small.

    That is so if they have weights or graphs of their own, and if no other has a multiply-accumulate.
    """
    unknown = [node for node in graph.all_nodes() if node.op not in RULES]
    return sorted({node.op for node in unknown if counted_macs == 0 or _holds_a_model(node)})


def _holds_a_model(node: Node) -> bool:
    has_weights = any(tensor.weights and not is_small(tensor) for tensor in node.inputs)
    return has_weights or any(isinstance(value, Program) for value in node.attributes.values())


def listed(names: Iterable[str], separator: str = ", ") -> str:
    """Join the first few of the names, and count the rest."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED:
        distinct[_MOST_NAMED:] = [f"and {len(distinct) - _MOST_NAMED:,} more"]
    return separator.join(distinct)


def _named(nodes: Sequence[Node]) -> str:
    return listed(f"{node.op} {node.name!r}" for node in nodes)


def _steering(node: Node) -> list[Tensor]:
    """List the operands that give sizes: the small ones, other than the data that the node works on."""
    operands = node.inputs if node.op in ("ConstantOfShape", "Range") else node.inputs[1:]
    return [] if node.passes else [tensor for tensor in operands if is_small(tensor) and tensor.value is None]


def _ending(loop: Node) -> list[Tensor]:
    limit, condition = loop.inputs[:2]
    return [limit] if condition is ABSENT else [limit, condition, loop.passes[0].graph.outputs[0]]


def _remedy(tensors: Iterable[Tensor]) -> str:
    sources = list(dict.fromkeys(source for tensor in tensors for source in tensor.depends_on))
    if unread := [repr(source.name) for source in sources if source.constant]:
        return f" The external data of {listed(unread)} would settle it: put its file in the model's folder."
    if scalars := [
        source for source in sources if source.static_shape_or_none is not None and source.numel == 1
    ]:
        flags = " ".join(f"--value {source.name}=N" for source in scalars)
        return f" Pass {flags} to settle {'it' if scalars == sources else 'what can be'}."
    names = listed(repr(source.name) for source in sources)
    return f" Only the data in {names} would settle it." if sources else ""
