"""The features of kernels that run outside MLAS, and of those that share their weights."""

from itertools import product
from math import prod

import pytest
from graphs import save_model
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.features.per_operator.kernel_rows import FEATURES_VERSION, kernel_columns, kernel_features
from onnx_eta.features.per_operator.kernels import Kernel, Operand, execution_of
from onnx_eta.features.per_operator.library_loops import taps_inside
from onnx_eta.features.per_operator.runtime_graph import runtime_graph


def features_of(path, version=FEATURES_VERSION):
    calls = execution_of(runtime_graph(path, Bindings(), "enable_all", 8)).calls
    rows, operators = kernel_features([c.kernel for c in calls], [c.runs for c in calls], version)
    return dict(zip(kernel_columns(version), rows.T, strict=True)) | {"operator": operators}


@settings(derandomize=True, max_examples=60)
@given(*(st.integers(1, most) for most in (12, 5, 3, 6)), st.integers(1, 15))
def test_the_taps_inside_an_image_are_those_that_counting_finds(side, taps, stride, dilation, pad):
    outputs = max((side + 2 * pad - dilation * (taps - 1) - 1) // stride + 1, 1)
    image, result = (Operand(TensorProto.FLOAT, (1, 1, size), False, None, False) for size in (side, outputs))
    how = {"kernel_shape": [taps], "pads": [pad, pad], "strides": [stride], "dilations": [dilation]}
    inside = [
        [0 <= out * stride + tap * dilation - pad < side for tap in range(taps)] for out in range(outputs)
    ]
    counted = sum(map(sum, inside)) / (outputs * taps), sum(map(all, inside)) / outputs
    assert taps_inside(Kernel("MaxPool", [image], [result], how, 0, 0, 0)) == pytest.approx(counted)


def test_shared_weights_count_once_in_a_models_footprint_but_not_for_a_stored_predictor(tmp_path):
    text = "g (float[4,64] x) => (float[4,64] y) {a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w)}"
    path = save_model(tmp_path, text, w=(64, 64))
    footprints = [features_of(path, version)["model_weight_bytes"][0] for version in (FEATURES_VERSION, 4)]
    assert footprints == [4 * 64 * 64, 2 * 4 * 64 * 64]


@pytest.mark.parametrize(("dtype", "path"), [("int64", "MatMul int64"), ("double", "MatMul float64")])
def test_a_product_outside_float32_has_a_path_of_its_own_but_not_for_a_stored_predictor(
    tmp_path, dtype, path
):
    file = save_model(tmp_path, f"g ({dtype}[8,8] x) => ({dtype}[8,8] y) {{y = MatMul(x, x)}}")
    assert [features_of(file, version)["operator"] for version in (FEATURES_VERSION, 4)] == [
        [path],
        ["MatMul"],
    ]


def test_the_work_of_a_top_k_grows_with_k_and_is_less_unsorted(tmp_path):
    def operations(k, is_sorted):
        text = f"""g (float[2,4096] x) => (float[2,{k}] y, int64[2,{k}] i) <int64[1] k = {{{k}}}>
            {{y, i = TopK<sorted={is_sorted}>(x, k)}}"""
        return features_of(save_model(tmp_path, text))["operations"][0]

    found = {each: operations(*each) for each in product((1, 64, 4096), (0, 1))}
    assert found[1, 1] < found[64, 1] < found[4096, 1] > 3 * found[4096, 0]


def test_a_blocked_convolution_does_no_work_for_taps_in_the_padding(tmp_path):
    text = "g (float[1,16,8,8] x) => (float[1,16,8,8] y) {y = Conv<dilations=[9,9], pads=[9,9,9,9]>(x, w)}"
    assert features_of(save_model(tmp_path, text, w=(16, 16, 3, 3)))["macs"].max() == prod((16, 16, 8, 8))


def of_one_node(folder, shape, node, constants="", opset=21):
    text = f"g (float{list(shape)} x) => (float[{','.join('?' * len(shape))}] y) <{constants}> {{y = {node}}}"
    return {name: each[0] for name, each in features_of(save_model(folder, text, opset=opset)).items()}


def test_a_softmax_is_charged_for_moving_its_axis_only_where_it_does(tmp_path):
    def work(axis, opset=21):
        found = of_one_node(tmp_path, (2, 20, 30, 40), f"Softmax<axis={axis}>(x)", opset=opset)
        return found["written_bytes"], found["operations"]

    (in_place, arithmetic), neighbour, further = work(3), work(2), work(1)
    assert neighbour == (3 * in_place, arithmetic)
    assert further[0] == 3 * in_place and further[1] > 5 * arithmetic
    assert work(1, opset=11) == (in_place, arithmetic)


@pytest.mark.parametrize(
    ("vectorised", "scalar"),
    [
        ([(2, 150, 900), "ReduceSum", 1], [(1, 300, 900), "ReduceSum", 1]),
        ([(300, 900), "ReduceSum", 0], [(3, 90000), "ReduceSum", 0]),
        ([(300, 900), "ReduceSum", 1], [(300, 900), "ReduceL1", 1]),
    ],
)
def test_a_reduction_without_a_loop_of_its_own_is_more_work(tmp_path, vectorised, scalar):
    quick, slow = (
        of_one_node(tmp_path, shape, f"{op}(x, axes)", f"int64[1] axes = {{{axis}}}")["operations"]
        for shape, op, axis in (vectorised, scalar)
    )
    assert slow > 4 * quick


def test_a_wide_pool_takes_two_passes_unless_its_stride_is_long(tmp_path):
    def for_each_result(stride):
        node = f"MaxPool<kernel_shape=[15,15], strides=[{stride},{stride}]>(x)"
        found = of_one_node(tmp_path, (1, 3, 300, 300), node)
        return found["operations"] / found["elements_out"]

    assert for_each_result(1) == pytest.approx(15 + 15, rel=0.1)
    assert for_each_result(3) >= 15 * 15


def test_a_long_window_adds_work_to_an_average_but_not_to_a_running_maximum(tmp_path):
    def growth(op):
        nodes = (f"{op}<kernel_shape=[{width}]>(x)" for width in (40, 400))
        short, long = (of_one_node(tmp_path, (1, 3, 9000), node, opset=18)["operations"] for node in nodes)
        return long / short

    assert [growth("MaxPool"), growth("AveragePool")] == pytest.approx([1, 10], rel=0.05)
