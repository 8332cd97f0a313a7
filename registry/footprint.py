"""Stored versions of the footprint predictor import this name from here."""

from onnx_eta.inference.footprint.exported import FootprintFile

__all__ = ["FootprintFile"]
