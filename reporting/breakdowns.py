"""Where a predicted time goes, as tables."""

from onnx_eta.features.execution.breakdown import Breakdown
from onnx_eta.reporting.formats import Table
from onnx_eta.reporting.terminal import significant


def breakdown_tables(breakdown: Breakdown, heaviest: int) -> list[Table]:
    """The layers that are not shown have one row, so that each table adds up."""
    shown, rest = breakdown.layers[:heaviest], breakdown.layers[heaviest:]
    layers = [
        [
            each.name,
            each.op,
            " + ".join(each.kernels),
            each.bound,
            significant(each.average_ms),
            f"{each.share:.1%}",
        ]
        for each in shown
    ]
    if rest:
        total, share = sum(each.average_ms for each in rest), sum(each.share for each in rest)
        layers.append([f"{len(rest):,} more", "", "", "", significant(total), f"{share:.1%}"])
    operators = [
        [each.op, each.bound, significant(each.average_ms), f"{each.share:.1%}"]
        for each in breakdown.operators
    ]
    return [
        Table(["layer", "operator", "runs as", "bound by", "average ms", "share"], layers, 4),
        Table(["operator", "bound by", "average ms", "share"], operators, 2),
    ]
