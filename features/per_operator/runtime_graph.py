"""Ask the installed ONNX Runtime how it would optimise a model. It gets stand-in weights, and no run."""

import tempfile
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_eta.features.graph.ir import Graph, Tensor
from onnx_eta.features.graph.reading.denormals import denormal_shares
from onnx_eta.features.graph.reading.loading import load_model
from onnx_eta.features.graph.reading.program import Program, read_program
from onnx_eta.features.graph.shapes.bindings import Bindings, bind_inputs
from onnx_eta.features.graph.shapes.hints import Annotations
from onnx_eta.features.graph.shapes.resolving import Resolver
from onnx_eta.features.per_operator.code_paths import ON_ARM, differs_on_arm
from onnx_eta.features.per_operator.layout import other_cpu
from onnx_eta.features.per_operator.layout.static_shapes import ask_for_shapes
from onnx_eta.features.per_operator.optimising import optimise_without_weights
from onnx_eta.features.per_operator.optimising.optimiser import (
    NotOptimisedError,
    Optimiser,
    take_in_small_data,
)
from onnx_eta.features.per_operator.optimising.stand_ins import store_filled_weights

__all__ = [
    "FileCache",
    "NotOptimisedError",
    "host_block",
    "runtime_body_and_graph",
    "runtime_graph",
    "unoptimised_graph",
]


@dataclass(frozen=True)
class FileCache:
    """What the sizes of a model share, since an open size plays no part in it."""

    graphs: dict[Hashable, Program] = field(default_factory=dict)
    """The graphs that were optimised already."""
    denormal_shares: Callable[[Path], dict[str, float]] = field(
        default_factory=lambda: cache(denormal_shares)
    )


def runtime_graph(
    path: Path, bindings: Bindings, variant: str, block: int | None = None, *, frugal: bool = False
) -> Graph:
    """Return the graph of the nodes that ONNX Runtime executes. A size that depends on the data is assumed.

    `block` is the target's channels per block: 8 with AVX2, 16 with AVX-512, 1 on Arm. With one, the graph
    is that architecture's on any host, and is found frugally. Without, it is just what runs here, and unless
    `frugal` it takes the memory that loading the model would.
    """
    model = load_model(path)
    return runtime_body_and_graph(path, model, bindings, variant, block, FileCache(), frugal=frugal)[1]


def runtime_body_and_graph(
    path: Path,
    model: onnx.ModelProto,
    bindings: Bindings,
    variant: str,
    block: int | None,
    known: FileCache,
    *,
    frugal: bool = False,
) -> tuple[Program, Graph]:
    """Return all that ONNX Runtime holds, with the branches that are not taken, and the `runtime_graph`.

    `model` is the file's, and is changed.
    """
    bound = bind_inputs(model.graph, bindings)
    _resize(model.graph, {tensor.name: tensor for tensor in bound.inputs})
    frugal = frugal or block is not None
    is_for_arm = None if block is None else block == 1
    block = block if variant == "enable_all" and other_cpu.may_use_blocks(model) else None
    key = path, variant, block, is_for_arm, frugal, *(info.SerializeToString() for info in model.graph.input)
    if key not in known.graphs:
        take_in_small_data(model, path.parent)
        with tempfile.TemporaryDirectory(prefix="onnx-eta-") as name:
            optimiser = Optimiser(Path(name), variant, is_for_arm=is_for_arm)
            body = known.graphs[key] = _optimised(model, optimiser, block, frugal).in_running_order()
        for step in body.all_steps():
            if step.op.endswith("nchwc::ReorderInput"):
                step.attributes["block"] = block or host_block()
            if differs_on_arm(step.op) and (is_for_arm or (is_for_arm is None and host_block() == 1)):
                step.attributes[ON_ARM] = 1
    del model
    annotations = Annotations(bound.dims, bound.resized)
    resolver = Resolver(annotations, assuming=True, folding=False, decided=bindings.decided)
    return known.graphs[key], resolver.resolve(known.graphs[key], bound.inputs)


def _optimised(model: onnx.ModelProto, optimiser: Optimiser, block: int | None, frugal: bool) -> Program:
    store_filled_weights(model.graph, folder := optimiser.folder)
    optimiser.require_no_crash(model)
    run = optimise_without_weights if frugal else lambda model, optimiser: optimiser(model)
    if block:
        asked_for = ask_for_shapes(model)
        optimised = run(model, replace(optimiser, left_out=other_cpu.LEFT_OUT))
        return other_cpu.finish(optimised, folder, block, asked_for)
    return read_program(run(model, optimiser), folder)


def unoptimised_graph(path: Path, bindings: Bindings) -> Graph:
    """Return the graph after our own `basic` optimisation, for a model that ONNX Runtime can't load."""
    from onnx_eta.features.graph.rewrites import optimise

    model = load_model(path)
    bound = bind_inputs(model.graph, bindings)
    resolver = Resolver(Annotations(bound.dims, bound.resized), assuming=True, decided=bindings.decided)
    graph = resolver.resolve(read_program(model, path.parent), bound.inputs)
    optimise(graph)
    return graph


@cache
def host_block() -> int:
    """Return the channels in a block on this host, or 1: as many as ONNX Runtime pads a single filter to."""
    image = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1] * 4)
    filters = numpy_helper.from_array(np.ones([1] * 4, np.float32), "w")
    node = helper.make_node("Conv", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "g", [image], [onnx.ValueInfoProto(name="y")], [filters])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    with tempfile.TemporaryDirectory(prefix="onnx-eta-") as name:
        optimised = Optimiser(Path(name), "enable_all")(model)
    return max(int(weight.dims[0]) for weight in optimised.graph.initializer)


def _resize(graph: onnx.GraphProto, inputs: Mapping[str, Tensor]) -> None:
    """Make the sizes that the file fixes follow the user's. Open ones stay open, as they are in a run."""
    for info in graph.input:
        sizes = inputs[info.name].assumed_shape if info.name in inputs else ()
        for dim, size in zip(info.type.tensor_type.shape.dim, sizes, strict=False):
            if dim.dim_value > 0 and dim.dim_value != size:
                dim.dim_value = size
                graph.ClearField("value_info")
                for output in graph.output:
                    output.type.tensor_type.ClearField("shape")
