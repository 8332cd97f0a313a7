"""Networks as large as real models. Only their load time and memory are measured."""

import numpy as np

from onnx_eta.collection.networks import zoo
from onnx_eta.collection.networks.sampling import Sample, decoders, stacks
from onnx_eta.collection.networks.zoo.network import Network

FAMILY = "large"
_SEED = 2**21
_FOR_IMAGES = ["plain", "residual", "depthwise", "dense", "branching", "detector", "segmenter"]


def design(index: int) -> Sample:
    random = np.random.default_rng([_SEED, index])
    network = Network(f"{FAMILY}_{index}", random, 1, False)
    for_images = zoo.FAMILIES[network.pick(*_FOR_IMAGES)]
    build = network.pick(*[stacks.whole_transformer, decoders.whole_language_model] * 2, for_images)
    network.open_axes = network.pick((), (0,), (0,) if build is for_images else (0, 1))
    network.has_external_data = network.chance(0.7 if build is decoders.whole_language_model else 0.2)
    build(network)
    return Sample(FAMILY, index, network, "enable_all")
