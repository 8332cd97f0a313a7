"""Results go to stdout; progress, warnings and errors to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_eta.reporting.breakdowns import breakdown_text
from onnx_eta.reporting.terminal import milliseconds, plain, table

if TYPE_CHECKING:
    from onnx_eta import CheckedPrediction, Evaluation, Measurement, Prediction


def complain(kind: str, messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        print(f"{kind}: {plain(message)}", file=sys.stderr)


def print_json(result: object) -> None:
    def encode(value: Any) -> object:
        if isinstance(value, datetime):
            return value.isoformat()
        named = {each.name: getattr(value, each.name) for each in fields(value)}
        return {name: each for name, each in named.items() if each or name != "breakdown"}

    print(json.dumps(result, indent=2, default=encode))


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Each file without its folder, unless two would then look alike."""
    names = {model: Path(model).name for model in models}
    return names if len(set(names.values())) == len(names) else {model: model for model in names}


def print_predictions(predictions: "Sequence[Prediction]") -> None:
    names = short_names(each.model for each in predictions)
    rows = [
        [
            names[each.model],
            each.machine,
            each.variant,
            each.threads,
            milliseconds(each.average_ms),
            " to ".join(map(milliseconds, each.interval["average_ms"])),
            *map(milliseconds, (each.min_ms, each.max_ms, each.stddev_ms)),
        ]
        for each in predictions
    ]
    header = ["model", "machine", "variant", "threads", "average ms", "90% interval", "min", "max", "stddev"]
    print(table(header, rows, text_columns=3))


def print_breakdowns(predictions: "Sequence[Prediction]", heaviest: int) -> None:
    for each in predictions:
        if each.breakdown:
            title = f"{Path(each.model).name} on {each.machine}, {each.variant}, threads {each.threads}"
            print(f"\n{plain(title)}\n{breakdown_text(each.breakdown, heaviest)}")


def print_measurements(measurements: "Sequence[Measurement]") -> None:
    names = short_names(each.model for each in measurements)
    times = ["min", "p50", "average", "p90", "p99", "max", "stddev", "load"]
    rows = [
        [
            names[each.model],
            each.provider,
            each.variant,
            each.threads,
            "failed" if each.error else milliseconds(each.min_ms),
            *(milliseconds(getattr(each, f"{name}_ms")) for name in times[1:]),
            f"{each.peak_memory_mb:,.0f}" if each.peak_memory_mb else "",
        ]
        for each in measurements
    ]
    header = ["model", "provider", "variant", "threads", "min ms", *times[1:], "peak MB"]
    print(table(header, rows, text_columns=3))
    for each in measurements:
        if each.best and len(measurements) > len(names):
            print(plain(f"Best for {names[each.model]}: --threads {each.threads} --variant {each.variant}"))
        if each.profile:
            print(plain(f"Trace: {each.profile}"))


def print_checked(predictions: "Sequence[CheckedPrediction]") -> None:
    print_predictions(predictions)
    rows = [
        [
            each.threads,
            *map(milliseconds, (each.min_ms, timed.min_ms)),
            f"{each.min_ms / timed.min_ms - 1:+.0%}",
            *map(milliseconds, (each.average_ms, timed.average_ms)),
        ]
        for each in predictions
        if (timed := each.measurement) and timed.min_ms
    ]
    header = ["threads", "predicted min ms", "measured", "error", "predicted average ms", "measured"]
    print("\n" + table(header, rows, text_columns=0))


def print_warnings(results: "Sequence[Prediction | Measurement]") -> None:
    """A warning that does not hold for every row says which it is about."""
    for warning in dict.fromkeys(warning for each in results for warning in each.warnings):
        affected = [each for each in results if warning in each.warnings]
        subjects = [
            label + ", ".join(dict.fromkeys(str(getattr(each, key)) for each in affected)) + ": "
            for key, label in {"model": "", "machine": "", "threads": "threads ", "variant": ""}.items()
            if {getattr(each, key) for each in affected} != {getattr(each, key) for each in results}
        ]
        complain("warning", ["".join(subjects) + warning])


def print_evaluation(evaluation: "Evaluation") -> None:
    dropped = "".join(f"; {count:,} dropped: {why}" for why, count in evaluation.dropped.items())
    print(f"{evaluation.rows:,} runs, {evaluation.noisy:,} of them noisy{dropped}")
    rows = [
        [
            target,
            *(
                f"{share:.1%}"
                for share in (score.within_10_percent, score.median_error, evaluation.coverage[target])
            ),
        ]
        for target, score in evaluation.scores.items()
    ]
    print(table(["target", "within 10%", "median error", "inside the interval"], rows))
