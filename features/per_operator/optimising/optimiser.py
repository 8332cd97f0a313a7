"""Have the installed ONNX Runtime optimise a model, with zeros for the data that was not read."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, numpy_helper

from onnx_eta.columns import OPTIMISATION_LEVELS
from onnx_eta.features.graph.ir import Tensor
from onnx_eta.features.graph.protos import attributes_of, nodes_in, tensors_in
from onnx_eta.features.graph.reading.constants import read_constant
from onnx_eta.features.graph.reading.loading import load_model

_ZEROS = "zeros"
_CRASHED = (-signal.SIGSEGV, 0xC0000005)  # the second is Windows'
_LOAD = "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])"
_LISTS = ["float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data"]


class NotOptimisedError(Exception):
    """ONNX Runtime gave no graph, for the reason in the message."""


def take_in_small_data(model: onnx.ModelProto, folder: Path) -> None:
    """Read the external tensors that shapes may depend on into the model."""
    for proto in _without_data(model.graph):
        if (value := read_constant(proto, folder).value) is not None:
            proto.CopyFrom(numpy_helper.from_array(value, proto.name))


@dataclass(frozen=True)
class Optimiser:
    folder: Path
    """A temporary folder, which gets the external data of each result."""
    variant: str
    left_out: Sequence[str] = ()
    is_for_arm: bool | None = None
    """Whether the graph is for Arm or for x86. None leaves that to this host."""

    def __call__(self, model: onnx.ModelProto) -> onnx.ModelProto:
        source, result = self._written(model), self.folder / "optimised.onnx"
        try:
            onnxruntime.InferenceSession(
                source,
                self._options(result),
                ["CPUExecutionProvider"],
                enable_fallback=False,
                disabled_optimizers=list(self.left_out),
            )
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise NotOptimisedError(str(error).rpartition("failed:")[2].strip().partition("\n")[0]) from None
        return load_model(result)

    def require_no_crash(self, model: onnx.ModelProto) -> None:
        """Try in another process first a model whose pattern can end this one at the highest level."""
        if self.variant == "enable_all" and _has_half_product_of_moved_batch(model.graph):
            source = self._written(deepcopy(model))
            loading = subprocess.run([sys.executable, "-c", _LOAD, source], capture_output=True)
            if loading.returncode in _CRASHED:
                raise NotOptimisedError("it crashes on a float16 MatMul, but not at --variant extended")

    def _written(self, model: onnx.ModelProto) -> Path:
        _fill_divisors(model.graph)
        needed = max(map(_point_to_zeros, _without_data(model.graph)), default=0)
        with (self.folder / _ZEROS).open("ab") as zeros:
            zeros.truncate(max(needed, zeros.tell()))
        (source := self.folder / "model.onnx").write_bytes(model.SerializeToString())
        return source

    def _options(self, result: Path) -> onnxruntime.SessionOptions:
        options = onnxruntime.SessionOptions()
        level = OPTIMISATION_LEVELS[self.variant]
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        options.optimized_model_filepath = str(result)
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_mem_reuse = False  # planning it compares each tensor with all that are free
        options.add_session_config_entry("session.disable_prepacking", "1")
        if self.is_for_arm is not None:
            # On a host with SME, it would put the channels of float convolutions last.
            options.add_session_config_entry("mlas.disable_kleidiai", "1")
            # x86 makes signed activations unsigned, and Arm has kernels for them.
            options.add_session_config_entry("session.qdqisint8allowed", str(int(self.is_for_arm)))
        return options


def _has_half_product_of_moved_batch(graph: onnx.GraphProto) -> bool:
    if all(each.data_type != TensorProto.FLOAT16 for each in tensors_in(graph)):
        return False
    nodes = nodes_in(graph)
    orders = {
        node.output[0]: attributes_of(node).get("perm", []) for node in nodes if node.op_type == "Transpose"
    }
    moved = {name for name, order in orders.items() if len(order) > 2 and order[0] == 1}
    return any(node.op_type == "MatMul" and not moved.isdisjoint(node.input) for node in nodes)


def _without_data(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    for proto in tensors_in(graph):
        if not (proto.HasField("raw_data") or 0 in proto.dims[:] or any(getattr(proto, f) for f in _LISTS)):
            yield proto


def _fill_divisors(graph: onnx.GraphProto) -> None:
    """Put ones in the divisors that have no data, since ONNX Runtime refuses an integer division by zero."""
    divisors = {node.input[1] for node in nodes_in(graph) if node.op_type in ("Div", "Mod")}
    if not divisors:
        return
    for proto in (each for each in _without_data(graph) if each.name in divisors):
        if (dtype := onnx.helper.tensor_dtype_to_np_dtype(proto.data_type)).kind in "iu":
            proto.CopyFrom(numpy_helper.from_array(np.ones(proto.dims, dtype), proto.name))


def _point_to_zeros(proto: TensorProto) -> int:
    """Let a tensor's data be the file of zeros, and return the bytes that it needs."""
    size = Tensor(proto.name, proto.data_type, tuple(proto.dims)).bytes
    proto.ClearField("external_data")
    proto.data_location = TensorProto.EXTERNAL
    proto.external_data.add(key="location", value=_ZEROS)
    proto.external_data.add(key="length", value=str(size))
    return size


def force_saving(graph: onnx.GraphProto, number: int) -> None:
    """Add a node to be folded. ONNX Runtime saves an unchanged graph as it came, without shapes."""
    spare = f"to be folded {number}"
    graph.initializer.append(onnx.helper.make_tensor(spare, TensorProto.FLOAT, [1], [number + 0.123]))
    graph.node.append(onnx.helper.make_node("Neg", [spare], [f"{spare} away"]))
