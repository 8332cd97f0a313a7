"""Walk a model once, from bound inputs: infer every shape, and fold away what is constant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx_eta.errors import InputError
from onnx_eta.features.graph.ir import (
    ABSENT,
    RANDOM_OPERATORS,
    Graph,
    MisfitError,
    Node,
    Shape,
    Tensor,
    UnknownSizeError,
)
from onnx_eta.features.graph.limits import FOLDED_ELEMENTS, MOST_REVISITED_NODES
from onnx_eta.features.graph.reading.constants import as_weight, constant_of
from onnx_eta.features.graph.reading.program import Program, Reference, Step
from onnx_eta.features.graph.shapes import control_flow, search_loops
from onnx_eta.features.graph.shapes.folding import compute_values
from onnx_eta.features.graph.shapes.hints import Annotations, DataDependentSizes
from onnx_eta.features.operators import RULES, rule_for

# ONNX Runtime keeps quantised weights quantised, to fuse them with their users later.
_NEVER_FOLDED = {"DequantizeLinear", *RANDOM_OPERATORS}
_WITH_BODIES = control_flow.OPERATORS | search_loops.OPERATORS
_MOST_SOURCES = 8  # more would not help to name the input that settles something


class _Scope(dict[str, Tensor]):
    """The names of one program, and through `outer` those around it."""

    def __init__(self, outer: "_Scope | None", prefix: str, caller: Mapping[str, Any]) -> None:
        super().__init__({"": ABSENT})
        self.outer, self.prefix, self.caller = outer, prefix, caller

    def __missing__(self, name: str) -> Tensor:
        if self.outer is None:
            raise InputError(f"The graph uses {name!r}, which nothing produces. Export the model again.")
        return self.outer[name]

    def inside(self, node: Node, part: str = "") -> "_Scope":
        return _Scope(self, f"{node.name}/{part}", self.caller)


@dataclass
class Resolver:
    """One walk of a `Program`, which makes its `Graph` and notes what it had to assume."""

    annotations: Annotations
    assuming: bool = False
    """Whether to go on from a size that the data decides, by assuming one."""
    folding: bool = True
    """Whether to leave out the nodes that are constant or unused."""
    decided: DataDependentSizes = field(default_factory=DataDependentSizes)
    completed: list[str] = field(default_factory=list)
    """The tensors that got their shape from what is decided."""
    assumptions: list[str] = field(default_factory=list)
    assumed: dict[Tensor, Shape | None] = field(default_factory=dict)
    """The tensors whose shape was assumed, with what was known of it."""
    open_loops: list[str] = field(default_factory=list)
    """The first output of each loop whose trips were assumed."""
    is_upper_bound: bool = True
    """Whether each of the assumptions is of the most work that any data can make."""
    named: Mapping[str, Tensor] = field(default_factory=dict)
    """The tensors of the outermost graph."""
    _visits_left: int = MOST_REVISITED_NODES
    _folded_elements: int = 0
    _is_speculative: bool = False  # inside a graph that may never run with these shapes

    def resolve(self, program: Program, inputs: Sequence[Tensor]) -> Graph:
        self._visits_left += program.node_count
        self.named = scope = _Scope(None, "", {})
        return self._graph(program, {tensor.name: tensor for tensor in inputs}, scope)

    def _graph(self, program: Program, arguments: Mapping[str, Tensor], scope: _Scope) -> Graph:
        graph = Graph()
        graph.outputs = self._fill(graph, program, arguments, scope)
        for output in graph.outputs:
            output.pinned = True
        if self.folding:
            graph.remove_unused()
        return graph

    def _fill(
        self, graph: Graph, program: Program, arguments: Mapping[str, Tensor], scope: _Scope
    ) -> list[Tensor]:
        self._visits_left -= len(program.steps) + 1
        scope.update(program.constants)
        scope.update(arguments)
        for step in program.steps:
            inputs = [scope[name] for name in step.inputs]
            attributes = _with_callers(step.attributes, scope.caller)
            node = Node(step.op, inputs, [], attributes, step.version, scope.prefix + step.name)
            outputs = self._step(graph, program, step, node, scope)
            for name, output in zip(step.outputs, outputs, strict=False):
                if name:
                    scope[name] = output
        return [scope[name] for name in program.outputs]

    def _step(self, graph: Graph, program: Program, step: Step, node: Node, scope: _Scope) -> list[Tensor]:
        if step.function and step.op not in RULES:
            arguments = {name: node.operand(index) for index, name in enumerate(step.function.inputs)}
            inner = _Scope(None, f"{node.name}/", step.function.defaults | node.attributes)
            return self._fill(graph, step.function, arguments, inner)
        if step.op == "Constant":
            return [constant_of(step.outputs[0], node.attributes)]
        if step.op == "If" and node.inputs[0].value is not None:
            branch = node.attributes["then_branch" if node.inputs[0].value.item() else "else_branch"]
            if not self.folding:
                graph.add(replace(node, outputs=[Tensor("", shape=())]))
            return self._fill(graph, branch, {}, scope.inside(node))

        # What a body reads from outside must outlive the rewrites of the graph around it.
        captured = [scope[name] for body in step.subgraphs for name in sorted(body.captured)]
        for tensor in captured:
            tensor.pinned = True
        node.outputs = [ABSENT] * len(step.outputs)
        found = [*self._outputs(node, scope, step.outputs[0] if step.outputs else "")[: len(step.outputs)]]
        found += [Tensor("") for _ in step.outputs[len(found) :]]
        for name, output in zip(step.outputs, found, strict=True):
            output.name = name
        node.outputs = found
        self._fold(node)
        node.outputs = [output for output in found if output.name] or found
        self.annotations.complete(node, program, step.op not in RULES)
        if self.decided:
            self.completed += self.decided.complete(node)
        if self.assuming and not all(output.is_static for output in node.outputs):
            self._assume_sizes(node)
        if sources := _sources([*node.inputs, *captured]):
            for output in node.outputs:
                output.depends_on = sources if output.value is None else ()
        node.output.constant &= self.folding
        if not (self.folding and _becomes_constant(node)):
            graph.add(node)
        return found

    def _outputs(self, node: Node, scope: _Scope, result: str) -> Sequence[Tensor]:
        try:
            if node.op in _WITH_BODIES:
                return _WITH_BODIES[node.op](node, _Bodies(self, node, scope, result))
            outputs = rule_for(node.op).outputs(node)
            if any(size and size < 0 for output in outputs for size in output.shape or ()):
                raise MisfitError("its output would have a negative size")
        except UnknownSizeError:
            return [Tensor("", node.operand(0).dtype)] if "Sequence" not in node.op else []
        except MisfitError as error:
            if self._is_speculative or self.assuming:
                return []
            shapes = [str(list(t.shape)) for t in node.inputs if t.shape is not None and t is not ABSENT]
            raise InputError(
                f"The {node.op} node {node.name!r} can't take the shapes {', '.join(shapes)}: {error}. "
                "Check --shape and --dim against what the model was exported for."
            ) from None
        return outputs

    def _fold(self, node: Node) -> None:
        if not node.passes:
            compute_values(node)
        if node.output.value is not None:
            self._folded_elements += node.output.value.size
            FOLDED_ELEMENTS.check(self._folded_elements)

    def _assume_sizes(self, node: Node) -> None:
        if node.passes or not all(tensor.is_static for tensor in node.inputs):
            return
        at_most = rule_for(node.op).at_most
        if at_most:
            shapes, manner = at_most(node), "gives its most"
        elif node.op not in RULES:
            shapes, manner = [node.operand(0).shape or ()] * len(node.outputs), "keeps its input's shape"
        elif node.output.shape is not None:
            shapes, manner = [output.assumed_shape for output in node.outputs], "has 1 for each open size"
        else:
            return
        for output, shape in zip(node.outputs, shapes, strict=False):
            if not output.is_static:
                self.assumed[output] = output.shape
                output.dtype, output.shape = output.dtype or node.operand(0).dtype, shape
        self.assumptions.append(f"{node.op} {node.name!r} {manner}, {list(node.output.assumed_shape)}")
        self.is_upper_bound &= bool(at_most)


@dataclass
class _Bodies:
    """The resolver, as the control flow of one node sees it."""

    resolver: Resolver
    node: Node
    scope: _Scope
    result: str
    """The name of the node's first output."""

    def decided_trips(self) -> int | None:
        if self.result not in self.resolver.decided.trips:
            self.resolver.open_loops.append(self.result)
        return self.resolver.decided.trips.get(self.result)

    @property
    def may_repeat(self) -> bool:
        return self.resolver._visits_left > 0 and self.resolver._folded_elements < FOLDED_ELEMENTS.most / 2

    def assume(self, assumption: str, *, at_most: bool = False) -> bool:
        if self.resolver.assuming:
            self.resolver.assumptions.append(f"{self.node.op} {self.node.name!r} {assumption}")
            self.resolver.is_upper_bound &= at_most
        return self.resolver.assuming

    def resolve(self, attribute: str, arguments: Sequence[Tensor], *, certain: bool) -> Graph:
        body = self.node.attributes[attribute]
        was_speculative = self.resolver._is_speculative
        self.resolver._is_speculative |= not certain
        try:
            named = dict(zip(body.inputs, arguments, strict=True))
            part = f"{attribute}/" if self.node.op in search_loops.OPERATORS else ""  # their names may clash
            return self.resolver._graph(body, named, self.scope.inside(self.node, part))
        finally:
            self.resolver._is_speculative = was_speculative


def _with_callers(attributes: dict[str, Any], caller: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the attributes, with the caller's values for a function's references, if it has them."""
    if Reference not in map(type, attributes.values()):
        return dict(attributes)
    return {
        name: caller[value.name] if isinstance(value, Reference) else value
        for name, value in attributes.items()
        if not isinstance(value, Reference) or value.name in caller
    }


def _sources(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sources: tuple[Tensor, ...] = ()
    for tensor in tensors:
        if tensor.depends_on is not sources and tensor.depends_on and len(sources) < _MOST_SOURCES:
            sources = tuple(dict.fromkeys(sources + tensor.depends_on)) if sources else tensor.depends_on
    return sources


def _becomes_constant(node: Node) -> bool:
    foldable = node.op in RULES and node.op not in _NEVER_FOLDED and "::" not in node.op and not node.passes
    if foldable and all(tensor.constant for tensor in node.inputs):
        weights = tuple(dict.fromkeys(weight for tensor in node.inputs for weight in tensor.weights))
        for output in node.outputs:
            output.constant, output.weights = True, weights
        # A file may hold a weight as its shape and one value. A mask's shape is computed instead.
        if node.op == "ConstantOfShape" and node.inputs[0].stored:
            as_weight(node.output)
    return all(output.constant for output in node.outputs)
