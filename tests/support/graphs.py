"""Small ONNX models, written as text."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
RESNET = LIGHT / "light_resnet50.onnx"


def save_model(folder, text, opset=21, **weights):
    """Each of `weights` is a shape, to be filled with distinct floats, or an array."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "my" : 1]>\n'
    model = onnx.parser.parse_model(header + text)
    random = np.random.default_rng(0)
    for name, weight in weights.items():
        values = random.uniform(0.5, 1, weight).astype("f") if isinstance(weight, tuple) else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
