"""An STFT of a real signal, as a convolution with the waves of its frequencies."""

import numpy as np
from onnx import NodeProto, TensorProto

from onnx_eta.features.changes.editor import Editor
from onnx_eta.features.per_operator.optimising.protos import attributes_of

_LONGEST_FRAME = 2048  # whose waves take 17 MB


def replace_stfts(editor: Editor) -> bool:
    return editor.replace_nodes(lambda node: node.op_type == "STFT" and _replace(editor, node))


def _replace(editor: Editor, node: NodeProto) -> bool:
    names = [*node.input, "", ""][:4]
    signal, step, window, frame = (editor.tensors[name] for name in names)
    length = int((window.assumed_dims[0] if names[2] else frame.scalar) or 0)
    is_real = signal.dtype == TensorProto.FLOAT and signal.assumed_dims[2:] in ((), (1,))
    if not (is_real and step.scalar and 0 < length <= _LONGEST_FRAME):
        return False
    bins = length // 2 + 1 if attributes_of(node).get("onesided", 1) else length
    angles = -2 * np.pi * np.outer(range(bins), range(length)) / length
    waves = editor.constant(np.stack([np.cos(angles), np.sin(angles)], 1).reshape(-1, 1, length), "float32")
    samples = editor.add("Reshape", names[0], editor.constant([0, 1, -1]))
    filters = editor.add("Mul", waves, names[2]) if names[2] else waves
    spectra = editor.add("Conv", samples, filters, kernel_shape=[length], strides=[int(step.scalar)])
    frames = editor.add("Transpose", spectra, perm=[0, 2, 1])
    editor.add("Reshape", frames, editor.constant([0, 0, bins, 2]), into=node.output[0])
    return True
