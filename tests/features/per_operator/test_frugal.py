"""The kernels that we find without the weights, or piece by piece, against those of the whole model."""

from collections import Counter

import numpy as np
import onnx
import pytest
from conformance.blocked_layout import comparable
from graphs import LIGHT, RESNET, save_model
from onnx import TensorProto, helper
from speed.large_models import GRAPHS, KINDS, decoder

from onnx_eta.collection.networks import sampling
from onnx_eta.columns import VARIANTS
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.features.per_operator.kernels import execution_of
from onnx_eta.features.per_operator.optimising import pieces, stand_ins
from onnx_eta.features.per_operator.optimising.optimiser import Optimiser
from onnx_eta.features.per_operator.runtime_graph import runtime_graph

INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
WEIGHTS = {
    "w": (64, 64),
    "v": (64, 64),
    "twice": (64, 128),
    "b": (64,),
    "filters": (64, 4, 8, 8),
    "codes": np.ones((64, 64), np.int8),
    "unsigned": np.ones((64, 64), np.uint8),
    "nibbles": np.ones((64, 64), INT4),
    "blocks": (2, 64),
    "halves": np.ones((64, 64), np.float16),
    "step": np.float32(0.1),
    "zero": np.int8(0),
    "steps": (64,),
    "zeros": np.zeros(64, np.int8),
    "image": np.int64([-1, 4, 8, 8]),
    "axes": np.int64([1, 2, 3]),
}
READING_WEIGHTS = {
    "transposed": "t = Transpose(w) y = MatMul(x, t)",
    "transposed for Gemm": "t = Transpose(w) y = Gemm(x, t)",
    "split and scaled": """l, r = Split<axis = 1, num_outputs = 2>(twice) s = Mul(l, step)
        p = MatMul(x, s) y = MatMul(p, r)""",
    "cast": "c = Cast<to = 1>(halves) p = MatMul(x, c) y = Add(p, b)",
    "shared halves": "h = Cast<to = 10>(x) p = MatMul(h, halves) q = MatMul(p, halves) y = Cast<to = 1>(q)",
    "normalised filters": """n = ReduceL2(filters, axes) f = Div(filters, n) i = Reshape(x, image)
        c = Conv(i, f) y = BatchNormalization(c, b, b, b, b)""",
    "cut to the input": """s = Shape<end = 1>(x) first = Constant<value_ints = [0]>()
        part = Slice(w, first, s) y = Add(x, part)""",
    "int8 by tensor": "d = DequantizeLinear(codes, step, zero) y = MatMul(x, d)",
    "int8 by channel": "d = DequantizeLinear(codes, steps) p = MatMul(x, d) a = Add(p, b) y = LeakyRelu(a)",
    "uint8": "d = DequantizeLinear(unsigned, step) y = Gemm(x, d, b)",
    "int8 transposed": "d = DequantizeLinear(codes, step, zero) t = Transpose(d) y = MatMul(x, t)",
    "int8 rows transposed": """d = DequantizeLinear<axis = 0>(codes, steps, zeros)
        t = Transpose<perm = [1, 0]>(d) y = MatMul(x, t)""",
    "int8 for transB": "d = DequantizeLinear(codes, step, zero) y = Gemm<transB = 1>(x, d)",
    "int4": "d = DequantizeLinear<axis = 0, block_size = 32>(nibbles, blocks) p = MatMul(x, d) y = Add(p, b)",
    "quantised in training": """q = QuantizeLinear(w, step, zero) d = DequantizeLinear(q, step, zero)
        y = MatMul(x, d)""",
    "in branches": """total = ReduceSum<keepdims = 0>(x) go = Cast<to = 9>(total) y = If(go) <
        then_branch = t () => (float[?,?] p) {t = Transpose(w) p = MatMul(x, t)},
        else_branch = e () => (float[?,?] n) {n = MatMul(x, v)}>""",
}


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(stand_ins, "MOST_SHOWN", 2**10)
    monkeypatch.setattr(stand_ins, "LEAST_HOLLOWED", 2**6)


@pytest.fixture
def sent(monkeypatch):
    """For each model that ONNX Runtime optimises: its nodes, and the bytes of the files that this leaves."""
    found, optimise = [], Optimiser.__call__

    def noting(optimiser, model):
        optimised = optimise(optimiser, model)
        found.append((len(model.graph.node), sum(file.stat().st_size for file in optimiser.folder.iterdir())))
        return optimised

    monkeypatch.setattr(Optimiser, "__call__", noting)
    return found


def kernels(path, variant="enable_all", bindings=None, **how):
    graph = runtime_graph(path, bindings or Bindings(), variant, **how)
    return comparable(call.kernel for call in execution_of(graph).calls)


@pytest.mark.parametrize("declared", ["4,64", "N,64"])
@pytest.mark.parametrize("case", READING_WEIGHTS)
def test_a_rewrite_that_reads_weights_is_made_without_them(tmp_path, all_large, case, declared):
    text = f"g (float[{declared}] given) => (y) {{x = Identity(given) {READING_WEIGHTS[case]}}}"
    path, bindings = save_model(tmp_path, text, **WEIGHTS), Bindings({"given": [4, 64]})
    for variant in VARIANTS:
        assert kernels(path, variant, bindings, frugal=True) == kernels(path, variant, bindings), variant


@pytest.mark.parametrize("kind", KINDS)
def test_a_decoder_of_each_type_keeps_its_kernels(tmp_path, all_large, kind):
    path = decoder(tmp_path / "m.onnx", kind, 64, 2)
    assert kernels(path, frugal=True) == kernels(path)


@pytest.mark.parametrize(
    "family", ["images", "images_int8", "sound", "transformer", "transformer_int8", "loop"]
)
def test_a_generated_network_keeps_its_kernels(tmp_path, all_large, family):
    sample = sampling.design(family, 1)
    onnx.save(sample.network.model(), path := tmp_path / "m.onnx")
    case = path, sample.variant, sample.bindings
    assert kernels(*case, frugal=True) == kernels(*case)


def test_filled_weights_keep_their_kernels():
    path = LIGHT / "light_squeezenet.onnx"
    assert kernels(path, frugal=True) == kernels(path)


def bert(folder, layers):
    """As the exporters of 2021 wrote it, which is the form whose attention ONNX Runtime fuses."""
    lines = [
        """m1 = Unsqueeze<axes = [1]>(mask) m2 = Unsqueeze<axes = [2]>(m1) m3 = Cast<to = 1>(m2)
        m4 = Sub(one, m3) m = Mul(m4, low) x0 = LayerNormalization(x, b, b)"""
    ]
    weights = {"one": np.float32(1), "low": np.float32(-10000), "root": np.float32(4), "b": (64,)}
    weights |= {"heads": np.int64([0, 0, 4, 16]), "joined": np.int64([0, 0, 64])}
    for i in range(layers):
        for part, order in {"q": "0,2,1,3", "k": "0,2,3,1", "v": "0,2,1,3"}.items():
            n = f"{part}{i}"
            lines.append(f"p{n} = MatMul(x{i}, w{n}) a{n} = Add(p{n}, b{n}) r{n} = Reshape(a{n}, heads)")
            lines.append(f"{n} = Transpose<perm = [{order}]>(r{n})")
            weights |= {f"w{n}": (64, 64), f"b{n}": (64,)}
        lines.append(
            f"""s{i} = MatMul(q{i}, k{i}) d{i} = Div(s{i}, root) e{i} = Add(d{i}, m)
            f{i} = Softmax<axis = 3>(e{i}) g{i} = MatMul(f{i}, v{i})
            h{i} = Transpose<perm = [0,2,1,3]>(g{i}) j{i} = Reshape(h{i}, joined)
            o{i} = MatMul(j{i}, w{i}) u{i} = Add(o{i}, b) z{i} = Add(u{i}, x{i})
            x{i + 1} = LayerNormalization(z{i}, b, b)"""
        )
        weights[f"w{i}"] = 64, 64
    ends = f"(float[N,L,64] x, int64[N,L] mask) => (float[N,L,64] x{layers})"
    return save_model(folder, f"g {ends} {{{' '.join(lines)}}}", 12, **weights)


def test_every_attention_layer_is_fused_as_the_first_is(tmp_path, all_large):
    case = bert(tmp_path, 3), "enable_all", Bindings(dims={"N": 1, "L": 8})
    whole = kernels(*case)
    assert [kernel.op for kernel in whole].count("com.microsoft::Attention") == 3
    assert kernels(*case, frugal=True) == whole


@pytest.mark.parametrize("kind", KINDS)
def test_billions_of_weights_need_only_small_files(tmp_path, sent, kind):
    found = kernels(decoder(tmp_path / "m.onnx", kind, 8192, 1), block=8)
    assert sum(kernel.macs for kernel in found) > 16 * 1.5e9
    assert max(size for _, size in sent) < 1e6


def test_resnet_needs_only_small_files(sent):
    assert kernels(RESNET, block=8) and max(size for _, size in sent) < 10e6


@pytest.mark.parametrize("shape", GRAPHS)
def test_a_long_graph_is_optimised_in_pieces(tmp_path, monkeypatch, sent, shape):
    monkeypatch.setattr(pieces, "LONGEST_WHOLE", 100)
    monkeypatch.setattr(pieces, "LONGEST_PIECE", 100)
    path = GRAPHS[shape](tmp_path / "m.onnx", 400)
    in_pieces = kernels(path, frugal=True)
    assert len(sent) >= 4 and max(nodes for nodes, _ in sent) <= 101
    whole = kernels(path)
    assert sum(kernel.macs for kernel in in_pieces) == sum(kernel.macs for kernel in whole)
    lost = Counter(kernel.to_json() for kernel in whole) - Counter(kernel.to_json() for kernel in in_pieces)
    assert lost.total() <= len(sent) * (shape == "transformer")


def test_pieces_hand_on_shapes_constants_and_blocks(monkeypatch):
    path = LIGHT / "light_shufflenet.onnx"
    whole = kernels(path, block=8)
    monkeypatch.setattr(pieces, "LONGEST_WHOLE", 100)
    monkeypatch.setattr(pieces, "LONGEST_PIECE", 100)
    assert kernels(path, block=8) == whole


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_an_integer_divisor_that_was_not_read_is_no_zero(tmp_path, op):
    text = f"g (int64[4,50000] x) => (int64[4,50000] y) {{y = {op}(x, divisors)}}"
    found = kernels(save_model(tmp_path, text, divisors=np.full(50000, 3)), block=8)
    assert [kernel.op for kernel in found] == [op]
