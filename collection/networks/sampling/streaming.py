"""Layers of a real model's width on very little data, as in streaming and at the end of a classifier."""

from onnx_eta.collection.networks.sampling.common import fresh_input
from onnx_eta.collection.networks.sampling.images import convolve
from onnx_eta.collection.networks.sampling.stacks import recurrent_layer
from onnx_eta.collection.networks.zoo import layers
from onnx_eta.collection.networks.zoo.network import Network


def few_frames(net: Network) -> None:
    batch = net.pick(1, net.between(2, 128))
    for _ in range(net.between(1, 3)):
        x = fresh_input(net, batch, net.between(16, 400), net.between(1, 48))
        for _ in range(net.between(2, 4)):
            channels, window = net.between(32, 384, net.pick(1, 16, 32)), net.pick(1, 3, 3, 3, 5)
            x = net.node("Relu", convolve(net, x, channels, [window], net.pick(1, 1, 2)))
        net.keep(x)


def small_images(net: Network) -> None:
    side, width = net.between(2, 28), net.between(16, 256, 8)
    x = layers.requantised(net, fresh_input(net, net.pick(1, 1, net.between(2, 4)), width, side, side))
    for _ in range(net.between(2, 7)):
        wide, stride = x.shape[1] * net.pick(2, 4, 6, 6), net.pick(1, 1, 1, 2)
        x = layers.conv(net, x, wide, act="Relu6")
        x = layers.conv(net, x, wide, net.pick(3, 3, 5), stride, wide, act="Relu6")
        x = layers.conv(net, x, min(width := width * stride, 320))
    net.keep(x)


def few_steps(net: Network) -> None:
    op, hidden = net.pick("LSTM", "GRU"), net.between(48, 512, net.pick(4, 8, 16))
    direction, batch = net.pick("forward", "bidirectional"), net.pick(1, 1, 1, net.between(2, 8))
    x = fresh_input(net, net.between(1, 40), batch, net.between(32, 512))
    for _ in range(net.between(1, 4)):
        x = recurrent_layer(net, x, op, hidden, direction)
    net.keep(x)
