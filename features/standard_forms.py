"""Quantised and fused operators, each as the standard operator that has its shape and its work."""

from typing import NamedTuple


class StandardForm(NamedTuple):
    op: str
    operands: slice  # which of the node's inputs the standard operator takes


_FIRST, _FIRST_TWO = slice(1), slice(2)
_QUANTISED_PAIR = slice(0, 4, 3)  # each operand is followed by its scale and zero point

STANDARD_FORMS = {
    "ConvInteger": StandardForm("Conv", _FIRST_TWO),
    "MatMulInteger": StandardForm("MatMul", _FIRST_TWO),
    "QLinearConv": StandardForm("Conv", _QUANTISED_PAIR),
    "QLinearMatMul": StandardForm("MatMul", _QUANTISED_PAIR),
    "com.microsoft::BiasGelu": StandardForm("Identity", _FIRST),
    "com.microsoft::DynamicQuantizeMatMul": StandardForm("MatMul", _FIRST_TWO),
    "com.microsoft::FastGelu": StandardForm("Identity", _FIRST),
    "com.microsoft::FusedConv": StandardForm("Conv", _FIRST_TWO),
    "com.microsoft::FusedGemm": StandardForm("Gemm", _FIRST_TWO),
    "com.microsoft::Gelu": StandardForm("Identity", _FIRST),
    "com.microsoft::QGemm": StandardForm("Gemm", _QUANTISED_PAIR),
    "com.microsoft::QLinearAdd": StandardForm("Add", _QUANTISED_PAIR),
    "com.microsoft::QLinearAveragePool": StandardForm("AveragePool", _FIRST),
    "com.microsoft::QLinearConcat": StandardForm("Concat", slice(2, None, 3)),
    "com.microsoft::QLinearGlobalAveragePool": StandardForm("GlobalAveragePool", _FIRST),
    "com.microsoft::QLinearLeakyRelu": StandardForm("Identity", _FIRST),
    "com.microsoft::QLinearMul": StandardForm("Mul", _QUANTISED_PAIR),
    "com.microsoft::QLinearSigmoid": StandardForm("Identity", _FIRST),
    "com.microsoft::QLinearSoftmax": StandardForm("Identity", _FIRST),
    "com.microsoft::QuickGelu": StandardForm("Identity", _FIRST),
    "com.microsoft::SkipLayerNormalization": StandardForm("Identity", _FIRST),
}


def standard_form(op: str) -> StandardForm:
    return STANDARD_FORMS.get(op) or StandardForm(op, slice(None))
