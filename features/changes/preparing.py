"""What must happen to a file before ONNX Runtime's tools can lower its precision."""

import tempfile
from pathlib import Path

import onnx

from onnx_eta.features.graph.reading.blocks import opsets_of
from onnx_eta.features.graph.reading.external_data import external_tensors
from onnx_eta.features.inspection.analysis import Analysis
from onnx_eta.features.per_operator.optimising.frugal import optimise_frugally
from onnx_eta.features.per_operator.optimising.optimiser import Optimiser

_WITH_WEIGHTS = ("Conv", "MatMul", "Gemm", "LSTM")
_HOLDING = ("Constant", "ConstantOfShape")
_OLDEST_QUANTISED_OPSET = 11


def has_weights_in_nodes(analysis: Analysis) -> bool:
    """The tools find only those in initializers, so such a file needs the `basic` optimisation first."""
    steps = analysis.block.steps
    held = {step.outputs[0] for step in steps if step.op in _HOLDING}
    return any(step.op in _WITH_WEIGHTS and step.inputs[1] in held for step in steps)


def with_weights_folded(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory(prefix="onnx-eta-") as folder:
        folded = optimise_frugally(model, Optimiser(Path(folder), "basic"))
    for tensor in external_tensors(folded.graph):
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return folded


def with_quantised_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """The tools raise an opset that lacks them."""
    if opsets_of(model).get("ai.onnx", _OLDEST_QUANTISED_OPSET) >= _OLDEST_QUANTISED_OPSET:
        return model
    return onnx.version_converter.convert_version(model, _OLDEST_QUANTISED_OPSET)
