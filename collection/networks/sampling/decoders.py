"""Language models as onnxruntime-genai writes them: weights in blocks of few bits, and a cache."""

import math
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from onnx_eta.collection.networks.sampling.common import ABSENT, MICROSOFT, fresh_input
from onnx_eta.collection.networks.zoo import layers
from onnx_eta.collection.networks.zoo.network import Network, Value, rounded

_LONGEST_CACHE = 8000


class Packing(NamedTuple):
    bits: int
    block: int
    zero_points: str
    accuracy_level: int


def _any_packing(net: Network) -> Packing:
    bits, block = net.pick(2, 4, 4, 4, 8, 8), net.pick(16, 32, 32, 64, 128, 256)
    zero_points = net.pick("none", "none", "packed", "packed", "packed" if bits == 8 else "float")
    return Packing(bits, block, zero_points, net.pick(0, 0, 1, 2, 3, 4, 4, 4, 4, 4))


def _usual_packing(net: Network) -> Packing:
    bits, accuracy_level = net.pick((4, 4), (4, 4), (4, 4), (4, 0), (8, 4))
    return Packing(bits, net.pick(32, 32, 32, 128), net.pick("none", "none", "packed"), accuracy_level)


def _codes(net: Network, *shape: int) -> Value:
    return net.weight(*shape, spread=70, mean=128, dtype="uint8")


def _packed_product(net: Network, x: Value, width: int, packing: Packing) -> Value:
    depth, (bits, block, zero_points, level) = x.shape[-1], packing
    blocks, net.macs = math.ceil(depth / block), net.macs + math.prod(x.shape) * width
    scales = net.weight(width, blocks, spread=0, mean=depth**-0.5 / 2 ** (bits - 1))
    operands = [x, _codes(net, width, blocks, block * bits // 8), scales]
    if zero_points == "packed":
        operands.append(_codes(net, width, math.ceil(blocks * bits / 8)))
    elif zero_points == "float":
        operands.append(net.weight(width, blocks, mean=2 ** (bits - 1)))
    how = {"K": depth, "N": width, "bits": bits, "block_size": block, "accuracy_level": level}
    return net.node("MatMulNBits", *operands, shape=(*x.shape[:-1], width), domain=MICROSOFT, **how)


def packed_products(net: Network) -> None:
    """Each has a form of its own, since ONNX Runtime has a kernel for some and unpacks the others."""
    for _ in range(net.between(6, 12)):
        rows, depth = net.pick(1, 1, net.between(2, 16), net.between(16, 512)), net.between(128, 4096, 64)
        width = net.between(32, max(min(2e6, 1e8 / rows) / depth, 64), net.pick(1, 16, 64))
        y = _packed_product(net, fresh_input(net, 1, rows, depth), width, _any_packing(net))
        net.keep(net.node("Add", y, net.weight(width)) if net.chance(0.2) else y)


def weights_from_memory(net: Network) -> None:
    """A few rows through more weights than the caches hold, as in each step of a language model."""
    form, width = net.pick("float", "float", "int8", "packed", "packed"), net.between(512, 4096, 64)
    packing, most_weights = _usual_packing(net), net.between(2e7, 5e7 if form == "float" else 7e7)
    x, net.quantised = fresh_input(net, 1, net.pick(1, 1, 1, net.between(2, 24)), width), form == "int8"
    while net.weight_count < most_weights:
        for size in (min(rounded(width * net.pick(0.25, 1, 2.7, 4), 64), rounded(5e6 / width, 64)), width):
            x = _packed_product(net, x, size, packing) if form == "packed" else layers.linear(net, x, size)
        x = layers.layer_norm(net, x)
    net.keep(x)


class _Heads(NamedTuple):
    size: int
    number: int
    cached: int


def _heads(net: Network) -> _Heads:
    cached = net.pick(1, 2, 2, 3, 4, 8, 8, 12)
    return _Heads(
        net.pick(64, 64, 64, 96, 128, 128), cached * min(net.pick(1, 2, 3, 4, 7), 32 // cached), cached
    )


def _grouped_attention(net: Network, operands: list[Value], heads: _Heads, past: int, room: int) -> Value:
    """With `room` for more, the cache is one buffer that grows in place. Without, each step copies it."""
    (batch, length, _), net.open_axes = operands[0].shape, (2,)  # a file can't declare a size of zero
    total = past + length
    shape = batch, heads.cached, total + room if room else past, heads.size
    caches = [net.input(f"past{len(net.shapes)}", shape) for _ in "kv"]
    lengths = net.constant([total - 1] * batch, "int32"), net.constant(total, "int32")
    angles = [net.weight(total + room, heads.size // 2, spread=0.3) for _ in "cs" * net.chance(0.8)]
    net.macs += 2 * batch * length * total * heads.number * heads.size
    result, *presents = net.nodes(
        "GroupQueryAttention",
        [*operands, *caches, *lengths, *angles],
        [(batch, length, heads.number * heads.size), (), ()],
        domain=MICROSOFT,
        num_heads=heads.number,
        kv_num_heads=heads.cached,
        do_rotary=int(bool(angles)),
    )
    for present, cache in zip(presents, caches, strict=True):
        net.keep(present)
        net.shared_buffers |= {present.name: cache.name} if room else {}
    return result


def _step(net: Network, longest_prompt: float, longest_cache: float) -> tuple[int, int, int]:
    """The new tokens, those in the cache, and the room that its buffer has beyond them."""
    room = net.pick(0, net.between(1, 1024))
    if net.chance(0.3):
        return net.between(2, max(longest_prompt, 3)), 0, room
    past = net.pick(net.between(1, longest_cache), net.between(longest_cache / 8, longest_cache))
    return net.pick(1, 1, 1, 1, 1, net.between(2, 16)), past, room


def cached_attention(net: Network) -> None:
    for _ in range(net.between(1, 4)):
        heads = _heads(net)
        width, narrow = heads.number * heads.size, heads.cached * heads.size
        length, past, room = _step(net, (2e8 / width) ** 0.5, min(_LONGEST_CACHE, 4e6 / narrow))
        net.open_axes = ()
        if net.chance(0.5):
            operands = [fresh_input(net, 1, length, width + 2 * narrow), ABSENT, ABSENT]
        else:
            operands = [fresh_input(net, 1, length, each) for each in (width, narrow, narrow)]
        net.keep(net.node("Neg", _grouped_attention(net, operands, heads, past, room)))


def _embedded(net: Network, ids: Value, width: int, packing: Packing) -> Value:
    words, shape, block = net.between(256, 4096), (*ids.shape, width), net.pick(32, 32, 128)
    scales = net.weight(words, math.ceil(width / block), spread=0, mean=0.1)
    how = {"gather_axis": 0, "quantize_axis": 1, "block_size": block}
    if net.chance(0.5):
        table, how = _codes(net, words, width * packing.bits // 8), how | {"bits": packing.bits}
    else:
        nibbles = helper.tensor_dtype_to_np_dtype(net.pick(TensorProto.INT4, TensorProto.UINT4))
        table = net.constant(np.ones((words, width)), nibbles.name)
    return net.node("GatherBlockQuantized", table, ids, scales, shape=shape, domain=MICROSOFT, **how)


def packed_lookups(net: Network) -> None:
    for _ in range(6):
        ids = fresh_input(net, 1, net.between(1, 512), dtype=TensorProto.INT64)
        net.keep(net.node("Neg", _embedded(net, ids, net.between(128, 1024, 128), _usual_packing(net))))


def decoder(net: Network) -> None:
    heads, packing, is_packed = _heads(net), _usual_packing(net), net.chance(0.75)
    width, narrow, net.open_axes = net.between(384, 1536, 128), heads.cached * heads.size, ()
    length, past, room = _step(net, 4e7 / width**2, min(_LONGEST_CACHE, 1.5e6 / narrow))

    def dense(x: Value, size: int) -> Value:
        return (
            _packed_product(net, x, size, packing) if is_packed else layers.linear(net, x, size, bias=False)
        )

    def normalised(x: Value, stream: Value) -> list[Value]:
        operands, op = [stream, x, net.weight(width, mean=1)], "SkipSimplifiedLayerNormalization"
        return net.nodes(op, operands, [x.shape] * 4, domain=MICROSOFT, epsilon=1e-5)[::3]

    stream = _embedded(net, fresh_input(net, 1, length, dtype=TensorProto.INT64), width, packing)
    x = net.node("SimplifiedLayerNormalization", stream, net.weight(width, mean=1), epsilon=1e-5)
    inner, most_weights = rounded(width * net.pick(2.7, 4), 64), net.between(5e6, 4e7 if is_packed else 2e7)
    while (net.weight_count < most_weights and net.macs < 6e8) or len(net.shapes) == 1:
        operands = [dense(x, heads.number * heads.size + 2 * narrow), ABSENT, ABSENT]
        x, stream = normalised(dense(_grouped_attention(net, operands, heads, past, room), width), stream)
        gated = net.node("Mul", layers.activate(net, dense(x, inner), "Swish"), dense(x, inner))
        x, stream = normalised(dense(gated, width), stream)
    net.keep(dense(x, net.between(1000, max(min(2e7 if is_packed else 8e6, 5e8 / length) / width, 1001), 64)))


def whole_language_model(net: Network) -> None:
    """With a real one's depth and vocabulary. It is too large to time kernel by kernel."""
    heads, packing, is_packed = _heads(net), _usual_packing(net), net.chance(0.65)
    width, narrow, net.open_axes = net.between(512, 2048, 128), heads.cached * heads.size, ()
    inner, most_weights = rounded(width * net.pick(2.7, 4), 64), net.between(4e7, 5e8 if is_packed else 2e8)
    length, past, room = _step(net, 2e10 / most_weights, min(2048, 5e5 / narrow))
    words = rounded(np.clip(net.between(3e4, 1.5e5), 1, most_weights / 3 / width), 64)

    def dense(x: Value, size: int) -> Value:
        return (
            _packed_product(net, x, size, packing) if is_packed else layers.linear(net, x, size, bias=False)
        )

    ids = fresh_input(net, 1, length, dtype=TensorProto.INT64)
    x = net.node("Gather", net.weight(words, width, spread=1), ids, shape=(1, length, width))
    while net.weight_count < most_weights and len(net.shapes) < 64:
        operands = [dense(layers.layer_norm(net, x), heads.number * heads.size + 2 * narrow), ABSENT, ABSENT]
        x = net.node("Add", x, dense(_grouped_attention(net, operands, heads, past, room), width))
        y = layers.layer_norm(net, x)
        gated = net.node("Mul", layers.activate(net, dense(y, inner), "Swish"), dense(y, inner))
        x = net.node("Add", x, dense(gated, width))
    net.keep(dense(x, words))


def long_prompts(net: Network) -> None:
    """Attention over thousands of tokens at once. Its time is the same for each head, so a few will do."""
    length, size, group = net.between(192, 4096), net.pick(64, 64, 64, 80, 96, 128, 128), net.pick(1, 2, 3, 4)
    cached = int(np.clip(net.between(5e8, 3e9) / (2 * length**2 * size * group), 1, 8))
    heads, net.open_axes = (
        _Heads(size, cached * min(group, max(int(5e9 / (2 * length**2 * size)), 1)), cached),
        (),
    )
    operands = [fresh_input(net, 1, length, (heads.number + 2 * cached) * size), ABSENT, ABSENT]
    net.keep(net.node("Neg", _grouped_attention(net, operands, heads, 0, net.pick(0, 32, 32, 1024))))


def prompt_products(net: Network) -> None:
    """Many tokens through the wide layers of a large model."""
    packing, is_packed = _usual_packing(net), net.chance(0.8)
    for _ in range(2):
        rows, depth, net.open_axes = net.between(32, 2048), net.between(512, 8192, 128), ()
        x, width = (
            fresh_input(net, 1, rows, depth),
            np.clip(net.between(3e8, 2e9) / (rows * depth), 128, 3e7 / depth),
        )
        width = rounded(width, 64)
        y = _packed_product(net, x, width, packing) if is_packed else layers.linear(net, x, width, bias=False)
        net.keep(net.node("Sigmoid", y))


def long_contexts(net: Network) -> None:
    """One token's attention in several layers, whose caches together outgrow the CPU's."""
    heads, past = _heads(net), net.between(512, _LONGEST_CACHE)
    narrow, room = heads.cached * heads.size, net.pick(0, 32, 32, 32, 1024)
    past = min(past, int(3e6 / narrow))
    for _ in range(int(np.clip(net.between(1e7, 4e7) / (2 * past * narrow), 2, 24))):
        net.open_axes = ()
        operands = [fresh_input(net, 1, 1, heads.number * heads.size + 2 * narrow), ABSENT, ABSENT]
        net.keep(net.node("Neg", _grouped_attention(net, operands, heads, past, room)))


def experts(net: Network) -> None:
    """Each token reads only the few that it chooses."""
    for _ in range(net.between(1, 3)):
        count, width = net.pick(4, 8, 16), net.between(128, 768, 64)
        inner, x = net.between(128, 6e5 / width, 64), fresh_input(net, net.pick(1, net.between(1, 64)), width)
        router = layers.linear(net, x, count, bias=False)
        how: dict[str, Any] = {
            "k": net.pick(1, 2, 4),
            "activation_type": "swiglu",
            "swiglu_fusion": 1,
            "domain": MICROSOFT,
        }
        sides = [(2 * inner, width), (width, inner)]
        if bits := net.pick(0, 4, 4, 8):
            up, down = (
                [
                    _codes(net, count, rows, depth * bits // 8),
                    net.weight(count, rows, spread=0, mean=0.002),
                    ABSENT,
                ]
                for rows, depth in sides
            )
            net.keep(net.node("QMoE", x, router, *up, *down, expert_weight_bits=bits, **how))
        else:
            up, down = ([net.weight(count, *side, spread=side[1] ** -0.5), ABSENT] for side in sides)
            net.keep(net.node("MoE", x, router, *up, *down, **how))
