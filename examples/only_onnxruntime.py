"""Run an exported catalog predictor with nothing but ONNX Runtime, and the NumPy that comes with it.

onnx-eta models export predictor.onnx
python examples/only_onnxruntime.py predictor.onnx
"""

import json
import sys

import numpy as np
import onnxruntime

# The `features` of `onnx-eta inspect --json` for ResNet-50, less those that are zero.
RESNET_50 = {
    "conv_flops": 8174272512,
    "matmul_flops": 4096000,
    "elementwise_mb": 73.3086,
    "reduction_mb": 4.2188,
    "normalization_mb": 0.00763,
    "movement_mb": 0.01564,
    "Conv": 53,
    "Relu": 49,
    "Sum": 16,
    "Gemm": 1,
    "MaxPool": 1,
    "AveragePool": 1,
    "Reshape": 1,
    "Softmax": 1,
}
EPYC_7B13_ON_ONE_THREAD = {
    "l1d_cache_kb": 32,
    "l1i_cache_kb": 32,
    "l2_cache_kb": 512,
    "base_clock_mhz": 2450,
    "num_cores": 1,
    "memory_bandwidth_gbs": 205,
    "memory_mb": 16384,
}

options = onnxruntime.SessionOptions()
options.log_severity_level = 3  # else it remarks that the input `probes` has a default
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
row = RESNET_50 | EPYC_7B13_ON_ONE_THREAD
(average,), (low,), (high,) = session.run(
    ["average_ms", "low_average_ms", "high_average_ms"],
    {
        "features": np.array([[row.get(column, 0) for column in columns]], np.float64),
        "cpu_provider": np.array([["amd"]]),
        "variant": np.array([["enable_all"]]),
    },
)
print(f"{average:.1f} ms, from {low:.1f} to {high:.1f}")
