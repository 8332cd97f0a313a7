"""Which of an operator's implementations ONNX Runtime runs. Each has timings of its own."""

from contextlib import suppress

from onnx import TensorProto

from onnx_eta.features.operators.domains.layouts import CHANNELS_LAST, POOLS
from onnx_eta.features.operators.products import INT8_ARITHMETIC
from onnx_eta.features.per_operator.executed_work import fourier_length, has_shared_cache
from onnx_eta.features.per_operator.kernels import VERSION, Kernel, Operand
from onnx_eta.features.per_operator.library_loops import is_plain_pool, is_untiled

ON_ARM = "on Arm"
"""The attribute that marks a kernel of an Arm CPU's graph, if it `differs_on_arm`."""

# The operand that has the weights.
_INTEGER_PRODUCTS = {
    **dict.fromkeys(["QGemm", "QLinearConv", "QLinearMatMul"], 3),
    **dict.fromkeys(["ConvInteger", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "QAttention"], 1),
    **dict.fromkeys(["MatMulInteger", "MatMulIntegerToFloat"], 1),
}
_SIGNS: dict[int, str] = {TensorProto.INT8: "s8", TensorProto.UINT8: "u8"}
_EMULATED = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}
_BY_EIGEN: dict[int, str] = {
    TensorProto.DOUBLE: "float64",
    **dict.fromkeys([TensorProto.INT32, TensorProto.UINT32], "int32"),
    **dict.fromkeys([TensorProto.INT64, TensorProto.UINT64], "int64"),
}
# Where no Arm CPU was timed, each of these is another form of the plain one, and gets that one's time.
_SAME_WORK = {
    "com.microsoft::NhwcFusedConv": "com.microsoft::FusedConv channels-last",
    **{f"{CHANNELS_LAST}::{op}": f"{op} channels-last" for op in POOLS},
}
_FLOAT16_ONLY_ON_ARM = {
    *POOLS,
    *("Conv", "FusedConv", "NhwcFusedConv", "Gemm", "MatMul"),
    *("Add", "Sub", "Mul", "Div", "Erf", "Gelu", "LeakyRelu", "Relu"),
}


def code_path(kernel: Kernel) -> str:
    """Give the operator, and after a space its path, if it has several."""
    with suppress(LookupError):  # an unknown rank
        return " ".join([mlas_path(kernel), *_path_outside_mlas(kernel)])
    return mlas_path(kernel)


def mlas_path(kernel: Kernel) -> str:
    """Give the part of the `code_path` that is about quantisation, float16, caches and transforms."""
    with suppress(LookupError):  # an unknown rank
        return " ".join([_SAME_WORK.get(kernel.op, kernel.op), *_path_in_mlas(kernel)])
    return kernel.op


def operator_of(path: str) -> str:
    return path.partition(" ")[0]


def differs_on_arm(op: str) -> bool:
    """Say whether Arm has other code than x86 for some of the operator's types."""
    return (name := op.rpartition("::")[2]) in _INTEGER_PRODUCTS or name in _FLOAT16_ONLY_ON_ARM


def as_on_x86(kernel: Kernel) -> Kernel:
    """Give an Arm kernel the types with which x86 does the same work.

    Arm's dot products are as fast with any signs, and x86's only with unsigned data and signed weights.
    """
    if ON_ARM not in kernel.attributes:
        return kernel
    inputs, outputs = kernel.inputs.copy(), kernel.outputs
    if weights := _INTEGER_PRODUCTS.get(kernel.op_type):
        for index, dtype in (0, TensorProto.UINT8), (weights, TensorProto.INT8):
            if inputs[index].dtype in _SIGNS:
                inputs[index] = inputs[index]._replace(dtype=dtype)
        return kernel._replace(inputs=inputs, outputs=_retyped(outputs, TensorProto.INT8, TensorProto.UINT8))
    if inputs[0].dtype == TensorProto.FLOAT16:
        inputs, outputs = (
            _retyped(each, TensorProto.FLOAT16, TensorProto.FLOAT) for each in (inputs, outputs)
        )
        return kernel._replace(inputs=inputs, outputs=outputs, bytes=2 * kernel.bytes)
    return kernel


def _retyped(operands: list[Operand], old: int, new: int) -> list[Operand]:
    return [each._replace(dtype=new) if each.dtype == old else each for each in operands]


def _path_outside_mlas(kernel: Kernel) -> list[str]:
    op, attributes, source = kernel.op_type, kernel.attributes, kernel.inputs[0]
    if op in ("Einsum", "FusedMatMul", "Gemm", "MatMul") and source.dtype in _BY_EIGEN:
        return [_BY_EIGEN[source.dtype]]
    if kernel.op == "AveragePool" and VERSION in attributes:
        return ["plain" if is_plain_pool(kernel) else "MLAS"]
    if kernel.op == "MaxPool":
        return ["plain"] if is_plain_pool(kernel) else []
    if op == "GridSample":
        return [f"{len(source.shape) - 2}-d", attributes.get("mode", "linear").removeprefix("bi")]
    if op == "Resize" and attributes.get("antialias"):
        return ["antialiased"]
    if op == "Resize" and attributes.get("mode") == "linear":
        return ["linear"]
    if op == "GroupQueryAttention":
        return ["untiled"] if is_untiled(kernel) else []
    return []


def _path_in_mlas(kernel: Kernel) -> list[str]:
    op, attributes = kernel.op_type, kernel.attributes
    dtypes = [each.dtype for each in (*kernel.inputs, *kernel.outputs)]
    is_arithmetic = kernel.macs or kernel.operations
    path = [name for dtype, name in _EMULATED.items() if is_arithmetic and dtype in dtypes]
    if op in _INTEGER_PRODUCTS:
        signs = _SIGNS.get(dtypes[0], "u8") + _SIGNS.get(dtypes[_INTEGER_PRODUCTS[op]], "")
        path.append("u8s8" if ON_ARM in attributes else signs)
    elif op == "MatMulNBits":
        zero_points = kernel.input_at(3)
        path.append(f"{attributes.get('bits', 4)}-bit")
        if kernel.input_at(4) or (zero_points and zero_points.dtype != TensorProto.UINT8):
            path.append("unpacked")
        else:
            path.append("int8" if attributes.get("accuracy_level") == INT8_ARITHMETIC else "float")
    elif op == "GroupQueryAttention":
        path.append("shared" if has_shared_cache(kernel) else "copied")
    elif op == "GatherBlockQuantized" and dtypes[0] != TensorProto.UINT8:
        path.append("int4")
    elif op == "Resize" and attributes.get("mode") == "cubic":
        path.append("cubic")
    elif op.startswith("SVM") and attributes.get("kernel_type") == "RBF":
        path.append("RBF")
    elif op in ("DFT", "STFT") and fourier_length(kernel).bit_count() > 1:
        path.append("Bluestein")
    return path
