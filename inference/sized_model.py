"""A model as predictors get it."""

from functools import cache, partial

from onnx_eta.features.inspection.analysis import Analysis
from onnx_eta.features.per_operator.runtime_graph import KnownGraphs
from onnx_eta.inference.per_operator.optimised_model import OptimisedModel


class SizedModel:
    """One file at one size of its inputs. Optimising it is slow, so all predictors share the results."""

    def __init__(self, analysis: Analysis, known: KnownGraphs | None = None) -> None:
        self.analysis = analysis
        self.optimised = cache(partial(OptimisedModel, analysis, {} if known is None else known))
        """By variant and channel block."""
