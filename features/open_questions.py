"""Say what a file leaves open, what would settle it, and what was assumed instead."""

from collections.abc import Iterable, Sequence

from onnx_eta.features.graph import ABSENT, Graph, Node, Tensor
from onnx_eta.features.operators import RULES
from onnx_eta.features.reading.constants import is_small

BODY_COUNTS_ONCE = "The features count a loop's body once, however often it runs."
_MOST_NAMED = 3


def open_questions(graph: Graph) -> list[str]:
    nodes = list(graph.all_nodes())
    questions = []
    if unsized := [node for node in nodes if not all(output.sized for output in node.outputs)]:
        causes = [node for node in unsized if all(tensor.sized for tensor in node.inputs)] or unsized
        steering = [tensor for node in causes if node.op in RULES for tensor in _steering(node)]
        questions.append(
            f"The output sizes of {len(unsized):,} of {len(nodes):,} nodes, from {_named(causes)} on, "
            f"depend on the data or are unknown. The features count each such size as 1.{_remedy(steering)}"
        )
    if branches := [node for node in nodes if node.op == "If"]:
        questions.append(
            f"The branch of {_named(branches)} depends on the data, so the features count both."
            + _remedy(node.inputs[0] for node in branches)
        )
    loops = [node for node in nodes if node.passes and node.op != "If"]
    if uncounted := [node for node in loops if node.passes[0].runs is None]:
        steering = [tensor for node in uncounted if node.op == "Loop" for tensor in _ending(node)]
        remedy = _remedy(steering) or " Or it has more trips than can be followed one by one."
        questions.append(f"The trip count of {_named(uncounted)} depends on the data.{remedy}")
    if any(len(node.passes) > 1 or node.passes[0].runs != 1 for node in loops):
        questions.append(BODY_COUNTS_ONCE)
    return questions


def assumed_count(macs: int, assumptions: Sequence[str]) -> str:
    return f"There are {macs:,} multiply-accumulates if {listed(assumptions, '; ')}."


def listed(names: Iterable[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MOST_NAMED
    return separator.join(distinct[:_MOST_NAMED] + [f"and {rest:,} more"] * (rest > 0))


def _named(nodes: Sequence[Node]) -> str:
    return listed(f"{node.op} {node.name!r}" for node in nodes)


def _steering(node: Node) -> list[Tensor]:
    """The operands that give sizes: the small ones, other than the data that the node works on."""
    operands = node.inputs if node.op in ("ConstantOfShape", "Range") else node.inputs[1:]
    return [] if node.passes else [tensor for tensor in operands if is_small(tensor) and tensor.value is None]


def _ending(loop: Node) -> list[Tensor]:
    limit, condition = loop.inputs[:2]
    return [limit] if condition is ABSENT else [limit, condition, loop.passes[0].graph.outputs[0]]


def _remedy(tensors: Iterable[Tensor]) -> str:
    sources = list(dict.fromkeys(source for tensor in tensors for source in tensor.depends_on))
    if unread := [repr(source.name) for source in sources if source.constant]:
        return f" The external data of {listed(unread)} would settle it: put its file in the model's folder."
    if scalars := [source for source in sources if source.dims is not None and source.size == 1]:
        flags = " ".join(f"--value {source.name}=N" for source in scalars)
        return f" Pass {flags} to settle {'it' if scalars == sources else 'what can be'}."
    return (
        f" Only the data in {listed(repr(source.name) for source in sources)} would settle it."
        if sources
        else ""
    )
