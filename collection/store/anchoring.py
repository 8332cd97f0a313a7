"""Keep beside the run store what `predict` needs of a saved measurement."""

from collections.abc import Iterable

from onnx_eta.collection.timing.cases import Case
from onnx_eta.collection.timing.measurement import Measurement
from onnx_eta.hardware.local_machine import describe_system
from onnx_eta.home import Home
from onnx_eta.inference.anchors.store import Anchor, AnchorStore


def keep_anchors(home: Home, timed: Iterable[tuple[Case, Measurement]]) -> None:
    """Of single runs with default session options, which are what is predicted."""
    system = describe_system()
    for case, found in timed:
        if found.min_ms and found.average_ms and case.options.is_default_session and not case.subject.plan:
            sizes = (case.subject.sizes or {}).items()
            anchor = Anchor(
                id=found.id,
                digest=found.digest,
                measured_at=found.measured_at.isoformat(),
                machine_kind=system.kind,
                microarchitecture=system.microarchitecture,
                onnxruntime=found.onnxruntime,
                threads=found.threads,
                variant=found.variant,
                shapes={name: list(shape) for name, shape in found.shapes.items()},
                values={
                    name: size for name, size in sizes if name in found.shapes and not isinstance(size, tuple)
                },
                min_ms=found.min_ms,
                average_ms=found.average_ms,
            )
            AnchorStore(home).add(case.subject.path, anchor)
