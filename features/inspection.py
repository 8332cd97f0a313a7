"""Everything that is known of an ONNX file without running it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx

from onnx_eta.errors import InputError
from onnx_eta.features.bindings import Bindings, bind_inputs
from onnx_eta.features.graph import Graph, Shape, Tensor
from onnx_eta.features.graph_row import graph_row
from onnx_eta.features.loading import load_model
from onnx_eta.features.macs import count_macs, is_understood
from onnx_eta.features.resolving import resolve
from onnx_eta.features.rewrites import optimise


@dataclass(frozen=True)
class Inspection:
    model: str
    features: dict[str, float]
    """The 133 graph columns, of the graph after ONNX Runtime's `basic` optimisation."""
    macs: int | None
    """Multiply-accumulates in one run, or None where they depend on the data."""
    inputs: dict[str, Shape | None]
    outputs: dict[str, Shape | None]
    operators: dict[str, int]
    """Nodes per operator in that graph, with the operators that have no column."""
    unknown: list[str]
    """Operators whose cost is not in the totals."""
    warnings: list[str]


@dataclass(frozen=True)
class Analysis:
    inspection: Inspection
    inputs: list[Tensor]
    """Each with the nodes that use it."""
    assumed_sizes: list[str]
    """Those of the inspection's warnings that are about the inputs."""


def analyse(path: Path, bindings: Bindings) -> Analysis:
    model = load_model(path)
    try:
        return _inspect(model, path, bindings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # A file can parse and still have nodes with missing operands, or types that don't exist.
        raise InputError(f"{path} has a malformed graph ({error!r}). Export or download it again.") from error


def _inspect(model: onnx.ModelProto, path: Path, bindings: Bindings) -> Analysis:
    inputs, assumed_sizes = bind_inputs(model.graph, bindings)
    warnings = list(assumed_sizes)
    graph = resolve(model, inputs, bindings.dims, path.parent)
    macs = count_macs(graph)
    optimise(graph)
    operators = Counter(node.op for node in graph.all_nodes())
    unknown = sorted(op for op in operators if not is_understood(op))
    if unknown:
        warnings.append(f"The cost of {', '.join(unknown)} is unknown, and is not in the totals.")
    inspection = Inspection(
        model=str(path),
        features=graph_row(graph),
        macs=macs,
        inputs={tensor.name: tensor.shape for tensor in inputs},
        outputs={
            info.name: tensor.shape for info, tensor in zip(model.graph.output, graph.outputs, strict=True)
        },
        operators=dict(operators.most_common()),
        unknown=unknown,
        warnings=list(dict.fromkeys([*warnings, *_assumptions(graph)])),
    )
    return Analysis(inspection, inputs, list(dict.fromkeys(assumed_sizes)))


def _assumptions(graph: Graph) -> list[str]:
    nodes = list(graph.all_nodes())
    assumptions = []
    if unsized := [node for node in nodes if node.output.dims is None]:
        assumptions.append(
            f"The output sizes of {len(unsized)} of {len(nodes)} nodes, from a {unsized[0].op} on, "
            "depend on the data or are unknown, and count as 1. If an input's value settles them, "
            "pass --value NAME=N."
        )
    if any(node.op == "If" for node in nodes):
        assumptions.append("An If depends on the data, so the features count both of its branches.")
    if any(node.trips != 1 for node in nodes):
        assumptions.append("The features count a loop's body once, however often it runs.")
    return assumptions
