"""Small ONNX models, written as text."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
RESNET = LIGHT / "light_resnet50.onnx"

TINY = "g (float[4] x) => (float[4] y) {y = Relu(x)}"
ENDLESS = """g (float[1] x) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop(, go, x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
        d = Identity(c) t = Neg(s)
    }>
}"""


def save_model(folder, text, opset=21, **weights):
    """Each of `weights` is a shape, to be filled with distinct floats, or an array."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "my" : 1]>\n'
    model = onnx.parser.parse_model(header + text)
    random = np.random.default_rng(0)
    for name, weight in weights.items():
        values = random.uniform(0.5, 1, weight).astype("f") if isinstance(weight, tuple) else weight
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
