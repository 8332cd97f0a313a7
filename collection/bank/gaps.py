"""What the bank lacks for a CPU: generated networks, and real models with new kernels."""

import logging
import math
import zlib
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import onnxruntime

from onnx_eta.collection.bank.files import Bank, Part, Recording
from onnx_eta.collection.bank.real_models import listed
from onnx_eta.collection.calibration.workloads import around, workload_of
from onnx_eta.collection.networks import nodes, sampling
from onnx_eta.collection.networks.sampling import FAMILIES, Sample
from onnx_eta.collection.timing.cases import prepare
from onnx_eta.collection.timing.tracing import Workload
from onnx_eta.errors import InputError
from onnx_eta.features.graph.reading.denormals import denormal_shares
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.features.per_operator.code_paths import code_path
from onnx_eta.features.per_operator.kernels import Kernel
from onnx_eta.features.per_operator.runtime_graph import NotOptimisedError
from onnx_eta.features.per_operator.timing_form import HARVESTED, NODES, in_present_form

log = logging.getLogger(__name__)

_OF_GENERATED: list[Part] = ["timings", "searched"]
_MOST_MACS = 1.2e10
_INDICES = 10_000


def recorded(bank: Bank, cpu: str, part: Part) -> list[dict[str, Any]]:
    """Return the rows of a part that were timed with the ONNX Runtime that is installed."""
    return [row for row in bank.rows(cpu, part) if row["onnxruntime"] == onnxruntime.__version__]


def networks_of(bank: Bank, cpu: str) -> set[tuple[str, int]]:
    """Return the family and index of each network that the CPU has timed with this ONNX Runtime."""
    return {network for network, runtime in _timed(bank, [cpu]) if runtime == onnxruntime.__version__}


def new_nodes(bank: Bank) -> Iterator[Sample]:
    """Give random nodes that no CPU has run, nor any variation of them."""
    drawn = (nodes.number_of(index) for family, index in _anywhere(bank) if family == NODES)
    return (sampling.design(NODES, nodes.index_of(number)) for number in count(max(drawn, default=-1) + 1))


def _anywhere(bank: Bank) -> set[tuple[str, int]]:
    return {(family, index) for (family, index), _ in _timed(bank, bank.cpus()) if family in FAMILIES}


def _timed(bank: Bank, cpus: Iterable[str]) -> Iterator[tuple[tuple[str, int], str]]:
    for cpu in cpus:
        for recording in bank.recordings(cpu):
            for part in _OF_GENERATED:
                if (file := recording.file(part)).exists():
                    yield from _timed_in(recording, part, (file.stat().st_mtime_ns, file.stat().st_size))


@cache
def _timed_in(recording: Recording, part: Part, state: object) -> set[tuple[tuple[str, int], str]]:
    """Return the networks in a file, with their ONNX Runtime. It is read again only in another `state`."""
    rows = map(in_present_form, recording.read(part))
    return {((row["family"], row["index"]), row["onnxruntime"]) for row in rows}


def thinnest_first(bank: Bank, cpu: str, but_for: Container[str] = ()) -> Iterator[Sample]:
    """Yield networks without end, each of the family that has the fewest for its weight.

    One that another CPU has run comes before a new one, so that CPUs can be compared network by network.
    """
    here, anywhere = networks_of(bank, cpu), _anywhere(bank)
    elsewhere = sorted((name, index) for name, index in anywhere - here if f"{name}_{index}" not in but_for)
    waiting = {family: iter([index for each, index in elsewhere if each == family]) for family in FAMILIES}
    counts = Counter(family for family, _ in here)
    new = count(max((index for _, index in anywhere), default=-1) + 1)
    while True:
        family = min(FAMILIES, key=lambda name: counts[name] / FAMILIES[name].weight)
        counts[family] += 1
        index = next(waiting[family], None)
        if index is None:
            index = next(each for each in new if f"{family}_{each}" not in but_for)
        yield sampling.design(family, index)


def harvest(bank: Bank, cpu: str) -> Iterator[Workload]:
    """Yield the unsealed real models that the CPU has not run, and that have kernels unlike any there.

    The bank gets only the description and the time of each kernel, and no graph or weights. A family has one
    index, to be held out whole.
    """
    rows = bank.timings(cpu)
    done = {row["name"].partition(" ")[0] for row in rows}
    networks = {tuple(row["kernels"]) for row in rows}
    known = {kind for texts in networks for kind in _kinds(list(map(Kernel.from_json, texts)))}
    for case in (*listed("generators"), *listed("architectures"), *listed("cases")):
        if case["sealed"] or case["model"] in done:
            continue
        for workload in _workloads_of(case):
            kernels = [call.kernel for call in workload.execution.calls]
            if (unlike := _kinds(kernels) - known) and sum(each.macs for each in kernels) <= _MOST_MACS:
                known |= unlike
                yield workload


def _workloads_of(case: dict[str, Any]) -> Iterator[Workload]:
    """Yield a model at its shapes. A generator has none, and gives its steps at several lengths.

    A workload's name is the model's, and after a space what tells its sizes apart.
    """
    name, path, index = case["model"], Path(case["path"]), zlib.crc32(case["family"].encode()) % _INDICES
    try:
        if "shapes" not in case:
            for step in around([path], Bindings()):
                titled = replace(step, name=f"{name} {step.name}")
                yield replace(titled, family=HARVESTED, index=index, timed_whole=True)
        elif not denormal_shares(path):  # which slow a kernel in a way that its description doesn't show
            bindings = Bindings(case["shapes"], values=case.get("values", {}))
            subject = prepare(f"{name} {zlib.crc32(str(case['shapes']).encode()):x}", path, bindings)
            yield workload_of(subject, bindings, "enable_all", HARVESTED, index, timed_whole=True)
    except (InputError, NotOptimisedError) as error:
        log.warning("Passed over %s: %s", name, error)


def _kinds(kernels: Sequence[Kernel]) -> set[Hashable]:
    """Group a network's kernels by code path, and by their sizes and its own within a factor of about two."""

    def rounded(size: float) -> int:
        return round(math.log2(size + 1))

    traffic = rounded(sum(kernel.bytes for kernel in kernels))  # which decides what stays in the caches
    return {
        (
            code_path(kernel),
            traffic,
            *(tuple(map(rounded, each.shape)) for each in kernel.inputs[:4]),
            str([kernel.attributes.get(name) for name in ("perm", "strides", "dilations", "axis")]),
        )
        for kernel in kernels
    }
