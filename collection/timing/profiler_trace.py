"""Each kernel's time, from a trace of ONNX Runtime's profiler."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from onnx_eta.features.execution.kernels import Call

# An event has a line to itself. Parsing them all as JSON would take a sixth of a calibration.
_KERNEL_EVENT = re.compile(
    r'^\{"cat" *: *"Node".*?"dur" *: *(\d+).*?"name" *: *"(.*?)_kernel_time".*\}', re.M
)
# ONNX Runtime numbers these nodes differently in each session, so they are known by their shapes.
_RENAMED = "ReorderOutput"


def fastest_microseconds(trace: Path, calls: Sequence[Call]) -> list[float]:
    """For each call; NaN for one that did not run."""
    events = sorted(_KERNEL_EVENT.finditer(trace.read_text("utf-8")), key=lambda event: -int(event[1]))
    fastest = {event[2]: event for event in events}
    by_shape = defaultdict(list)
    for event in (json.loads(event[0]) for name, event in fastest.items() if name.startswith(_RENAMED)):
        (shape,) = event["args"]["output_type_shape"][0].values()
        by_shape[tuple(shape)].append(event["dur"])

    def look_up(call: Call) -> float:
        if call.kernel.op.endswith(_RENAMED):
            return float(median(by_shape[call.kernel.outputs[0].shape] or [math.nan]))
        name = call.node.name
        while name and name not in fastest:  # the profiler knows a node of a subgraph by its own name alone
            name = name.partition("/")[2]
        return float(fastest[name][1]) if name else math.nan

    return list(map(look_up, calls))
