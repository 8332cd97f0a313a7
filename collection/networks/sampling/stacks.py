"""Small whole models, whose time is much overhead: recurrent stacks, and transformers on short sequences."""

from onnx import TensorProto

from onnx_eta.collection.networks.sampling import tokens
from onnx_eta.collection.networks.sampling.common import ABSENT, fresh_input, indices
from onnx_eta.collection.networks.zoo import layers
from onnx_eta.collection.networks.zoo.network import Network, Value


def recurrent_layer(net: Network, x: Value, op: str, hidden: int, direction: str) -> Value:
    (steps, batch, features), gates, passes = x.shape, 4 if op == "LSTM" else 3, 1 + (direction[0] == "b")
    weights = [net.weight(passes, gates * hidden, size, spread=size**-0.5) for size in (features, hidden)]
    states = [net.weight(passes, batch, hidden) for _ in range((gates - 2) * net.chance(0.7))]
    how = {"linear_before_reset": int(net.chance(0.85))} if op == "GRU" else {}
    net.macs += steps * batch * passes * gates * hidden * (features + hidden)
    operands = x, *weights, net.weight(passes, 2 * gates * hidden), *([ABSENT, *states] if states else [])
    shape = (steps, passes, batch, hidden)
    y = net.node(op, *operands, shape=shape, hidden_size=hidden, direction=direction, **how)
    if passes == 1:
        return net.node("Squeeze", y, indices(net, 1), shape=(steps, batch, hidden))
    return layers.reshape(net, layers.transpose(net, y, 0, 2, 1, 3), steps, batch, 2 * hidden)


def recurrent_stacks(net: Network, *operators: str) -> None:
    for _ in range(net.between(1, 3)):
        op, hidden = net.pick(*operators or ("LSTM", "GRU")), net.between(8, 512, net.pick(1, 8, 16, 32))
        batch = net.pick(1, 1, 1, net.between(2, 64))
        direction = net.pick("forward", "forward", "bidirectional", "bidirectional", "reverse")
        steps = net.between(1, min(500, max(1e7 / batch / hidden**2, 2)))
        x = layers.transpose(net, fresh_input(net, batch, steps, net.between(4, 512)), 1, 0, 2)
        for _ in range(net.between(1, 3)):
            x = recurrent_layer(net, x, op, hidden, direction)
        net.keep(net.node("Softmax", layers.linear(net, x, net.pick(2, net.between(2, 4000)))))


def lstm_stacks(net: Network) -> None:
    recurrent_stacks(net, "LSTM")


def whole_transformer(net: Network) -> None:
    """With a real one's depth and vocabulary. It is too large to time kernel by kernel."""
    width, batch = net.pick(256, 384, 512, 768, 768, 1024), net.pick(1, 1, net.between(2, 8))
    ids = fresh_input(net, batch, net.between(8, 512 / batch), dtype=TensorProto.INT64)
    table = net.weight(net.pick(1000, net.between(2e4, 6e4)), width, spread=1)
    x, net.quantised = net.node("Gather", table, ids, shape=(*ids.shape, width)), net.chance(0.3)
    for _ in range(net.between(4, 24 if width < 768 else 12)):
        x = layers.layer_norm(net, net.node("Add", x, tokens.attention(net, x, 64, 0, may_fuse=False)))
        x = layers.layer_norm(net, net.node("Add", x, tokens.feed_forward(net, x)))
    net.keep(x)


def small_transformer(net: Network) -> None:
    head = net.pick(16, 32, 32, 64, 64)
    width, batch = net.between(64, 768, head), net.pick(1, 1, 1, net.between(2, 8))
    length = net.between(2, min(256, max(3e7 / width**2 / batch, 8)))
    ids = fresh_input(net, batch, length, dtype=TensorProto.INT64)
    x = net.node("Gather", net.weight(net.between(64, 2048), width, spread=1), ids, shape=(*ids.shape, width))
    x = layers.layer_norm(net, net.node("Add", x, net.weight(1, length, width)))
    most_weights = net.between(3e5, 1.2e7)
    for _ in range(6):
        x = layers.layer_norm(net, net.node("Add", x, tokens.attention(net, x, head, 0, may_fuse=False)))
        x = layers.layer_norm(net, net.node("Add", x, tokens.feed_forward(net, x)))
        if net.weight_count > most_weights or net.macs > 3e8:
            break
    net.keep(x)
