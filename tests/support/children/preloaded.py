"""What every command of the pipeline would do at its start, done once by the process that they fork from."""

import gc

import pytest  # noqa: F401
import torch._dynamo  # noqa: F401

import onnx_eta.orchestration.launching  # noqa: F401
from onnx_eta.registry.backend.mlflow_internals import _empty_database

_empty_database()
gc.freeze()  # or a fork's first collection would touch, and so copy, all of this memory
