"""`rewrite` takes a slow pattern out of a real model, and keeps its results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from generated import save_network
from graphs import save_model

import onnx_eta
from onnx_eta.collection.timing.cases import prepare
from onnx_eta.collection.timing.inputs.feeds import make_arrays
from onnx_eta.features.graph.shapes.bindings import Bindings

RANDOM = np.random.default_rng(0)


def weight(*shape):
    return RANDOM.normal(0, 0.3, shape).astype("f")


def results(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)


def rewritten_alike(path, change):
    output, feeds = path.with_stem("new"), make_arrays(prepare("", path, Bindings()).feeds, None)
    assert onnx_eta.rewrite(path, output, change)
    for new, old in zip(results(output, feeds), results(path, feeds), strict=True):
        np.testing.assert_allclose(new, old, atol=2e-3)
    return onnx.load(output).graph


def operators(graph):
    return {node.op_type for node in graph.node}


@pytest.mark.parametrize(
    "equation",
    [
        "bhqd,bhkd->bhqk",
        "bsd,dhe->bshe",
        "bshe,hed->bsd",
        "...ij,...jk->...ki",
        "ij,j->i",
        "i,i->",
        "abc,dcb->da",
    ],
)
def test_an_einsum_becomes_a_product(tmp_path, equation):
    def declared(term):
        return (
            f"float[{','.join(str(2 + ord(each) % 5) for each in term.replace('...', 'yz'))}]".removesuffix(
                "[]"
            )
        )

    left, right, result = map(declared, equation.replace("->", ",").split(","))
    text = f'g ({left} a, {right} b) => ({result} y) {{ y = Einsum<equation = "{equation}">(a, b) }}'
    assert "Einsum" not in operators(rewritten_alike(save_model(tmp_path, text), "einsum"))


def test_an_einsum_that_is_no_product_stays(tmp_path):
    text = 'g (float[3,3] a, float[3] b) => (float[3] y) { y = Einsum<equation = "ii,i->i">(a, b) }'
    assert not onnx_eta.rewrite(save_model(tmp_path, text), tmp_path / "new.onnx", "einsum")


@pytest.mark.parametrize("operands", ["x, step, window", "x, step, , length"])
def test_an_stft_becomes_a_convolution(tmp_path, operands):
    text = f"g (float[2,400,1] x) => (float[2,?,?,2] y) {{ y = STFT({operands}) }}"
    constants = {"step": np.array(20), "window": weight(50), "length": np.array(50)}
    path = save_model(tmp_path, text, **{name: each for name, each in constants.items() if name in operands})
    assert "STFT" not in operators(rewritten_alike(path, "stft"))


@pytest.mark.parametrize("seed", [0, 3])
def test_attention_is_fused(tmp_path, seed):
    assert "Softmax" not in operators(
        rewritten_alike(save_network(tmp_path, "encoder", seed), "unfused_attention")
    )


def test_channels_are_padded_between_convolutions_but_not_at_the_edges(tmp_path):
    text = """g (float[1,3,8,8] x) => (float[1,10,8,8] y) {
        a = Conv(x, first, bias) b = Sigmoid(a) c = Conv<group = 18, pads = [1,1,1,1]>(b, depthwise)
        d = BatchNormalization(c, scale, shift, mean, variance) e = Add(d, b)
        f = Mul(e, gain) y = Conv(f, last) }"""
    weights = {name: abs(weight(18)) + 0.5 for name in ("bias", "scale", "shift", "mean", "variance")}
    weights |= {"first": weight(18, 3, 1, 1), "depthwise": weight(18, 1, 3, 3), "last": weight(10, 18, 1, 1)}
    graph = rewritten_alike(
        save_model(tmp_path, text, gain=weight(18, 1, 1), **weights), "unblocked_channels"
    )
    assert [list(each.dims) for each in graph.initializer if each.name == "last"] == [[10, 24, 1, 1]]


def test_a_zipmap_leaves_its_matrix(tmp_path):
    text = """g (float[N,2] x) => (seq(map(int64, float)) y) {
        scores = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(scores) }"""
    path, feeds = save_model(tmp_path, text), {"x": weight(3, 2)}
    assert onnx_eta.rewrite(path, new := tmp_path / "new.onnx", "zipmap")
    assert results(new, feeds)[0].tolist() == [list(row.values()) for row in results(path, feeds)[0]]


def test_static_shapes_keep_external_data_and_may_replace_the_file(tmp_path):
    path = save_model(tmp_path, "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }", w=weight(64, 64))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data")
    before = results(path, feeds := {"x": weight(5, 64)})
    assert onnx_eta.rewrite(path, path, "static_shapes", shapes={"x": [5, 64]})
    assert onnxruntime.InferenceSession(path).get_inputs()[0].shape == [5, 64]
    assert path.stat().st_size < 1000
    np.testing.assert_array_equal(results(path, feeds), before)


def test_a_change_of_precision_is_refused_with_the_choices(tmp_path):
    with pytest.raises(onnx_eta.InputError, match="Choose from static_shapes"):
        onnx_eta.rewrite(save_network(tmp_path, "mlp"), tmp_path / "new.onnx", "int8")
