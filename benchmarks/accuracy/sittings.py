"""Measurements of the real-model set, and the predictions to set beside them.

A case is a model at one shape. A sitting is one measurement of many cases, at each thread count. Its rows
have the form of the bank's, by their `identity`.
"""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

from checkout import BANK

import onnx_eta
from accuracy.scores import Outcome
from onnx_eta.collection.bank.real_models import identity, listed
from onnx_eta.collection.calibration.fingerprinting import fingerprint_of
from onnx_eta.collection.timing.cases import Case, prepare
from onnx_eta.collection.timing.timed_case import time_cases
from onnx_eta.collection.timing.workers.providers import settled
from onnx_eta.features.graph.shapes.bindings import Bindings
from onnx_eta.hardware.fingerprints import Fingerprint
from onnx_eta.hardware.quotas import usable_cores

TARGETS = ("min_ms", "average_ms")
OPTIONS = onnx_eta.MeasureOptions(rounds=5)

Sitting = dict[str, dict]
Predictions = dict[str, onnx_eta.Prediction]


def real_cases(sealed: bool, first: int | None = None) -> list[dict]:
    """Give the sealed cases or the open ones: the `first` of the real-model set, and of the architectures."""
    if not listed("cases"):
        sys.exit("The real models are missing. Make them with `python -m benchmarks real-model-set`.")
    sides = (
        [case for case in listed(name) if case["sealed"] == sealed] for name in ("cases", "architectures")
    )
    return [case for side in sides for case in side[:first]]


def case_of(row: dict) -> str:
    return identity(row | {"threads": None})


def sitting_of(rows: Iterable[dict]) -> Sitting:
    return {identity(row): row for row in rows}


def only(sitting: Sitting, cases: Iterable[dict]) -> Sitting:
    wanted = set(map(case_of, cases))
    return {key: row for key, row in sitting.items() if case_of(row) in wanted}


def in_the_bank() -> dict[str, Sitting]:
    """Give the sitting of each CPU that has one."""
    return {cpu: sitting_of(rows) for cpu in BANK.cpus() if (rows := BANK.rows(cpu, "real_models"))}


def beside_the_real_models(cpu: str, timings: list[dict]) -> list[dict]:
    """Keep the kernels' timings from the recording in which a CPU's real models were timed."""
    recording = BANK.rows(cpu, "real_models")[0]["recording"]
    return [row for row in timings if row["recording"] == recording]


def fingerprint(cpu: str) -> Fingerprint:
    """Give what `calibrate --quick` would have measured then, with any missing network from another day."""
    rows = BANK.timings(cpu)
    own = beside_the_real_models(cpu, rows)
    timed = {row["name"] for row in own}
    return fingerprint_of([*own, *(row for row in rows if row["name"] not in timed)])


def read_rows(file: Path) -> list[dict]:
    return list(map(json.loads, file.read_text().splitlines()))


def write_rows(rows: Iterable[dict], file: Path) -> None:
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def measured_or_kept(cases: list[dict], keep: Path | None) -> Sitting:
    """Read the sitting in `keep`. If there is none, measure one and save it there."""
    if keep and keep.exists():
        return sitting_of(read_rows(keep))
    if keep:
        keep.parent.mkdir(parents=True, exist_ok=True)
    rows = measure(cases)
    if keep:
        write_rows(rows, keep)
    return sitting_of(rows)


def measure(cases: list[dict]) -> list[dict]:
    """Time the cases on one thread and on all, in turns, so that each meets several spells of the host."""
    rows, to_time = [], []
    for case in cases:
        subject = prepare(case["model"], Path(case["path"]), Bindings(case["shapes"], values=case["values"]))
        for threads in sorted({1, usable_cores()}):
            rows.append({key: case[key] for key in ("model", "shapes", "values")} | {"threads": threads})
            to_time.append(Case(subject, settled(replace(OPTIONS, intra_op_threads=threads))[0]))
    measurements = [found for group in time_cases(to_time) for _, found in group]
    for error in {found.error for found in measurements if found.error}:
        print(f"Left out, as it could not be measured: {error}", file=sys.stderr)
    return [
        row | {target: getattr(found, target) for target in TARGETS}
        for row, found in zip(rows, measurements, strict=True)
        if not found.error
    ]


def predict(cases: list[dict], asked: Mapping[str, tuple[object, Sitting]]) -> dict[str, Predictions]:
    """Predict, under each label, a sitting's cases for a machine. A case is analysed once for all of them."""
    found = {label: {} for label in asked}
    threads = sorted({row["threads"] for _, sitting in asked.values() for row in sitting.values()})
    timed = {label: set(map(case_of, sitting.values())) for label, (_, sitting) in asked.items()}
    for case in cases:
        if not (labels := [label for label in asked if case_of(case) in timed[label]]):
            continue
        comparison = onnx_eta.compare(
            case["path"],
            shapes=case["shapes"],
            values=case["values"],
            machine=[asked[label][0] for label in labels],
            threads=threads,
        )
        if comparison.errors:
            print(f"No answer: {comparison.errors[0]}", file=sys.stderr)
            continue
        for (label, count), prediction in zip(product(labels, threads), comparison.predictions, strict=True):
            found[label][identity(case | {"threads": count})] = prediction
    return found


def outcomes(
    predictions: Predictions, sittings: Iterable[Sitting], figure: str, threads: int | None = None
) -> list[Outcome]:
    return [
        Outcome.of(predictions.get(key), figure, row[figure])
        for sitting in sittings
        for key, row in sitting.items()
        if threads in (None, row["threads"])
    ]
