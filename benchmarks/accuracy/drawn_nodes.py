"""Time random nodes that no predictor has been trained on, beside what a fresh install predicts.

It draws nodes as the bank's search does, with other seeds, until so many take over 0.1 ms on one thread.
A node's time is its fastest in several passes over all of them: within one moment, a neighbour on the host
can slow each run by half. Their seeds and times stay in FILE, so that a later call only predicts them again.
Each also gets a budget of half its time, which should not be kept.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from checkout import in_home

import onnx_eta
from accuracy.scores import FACTOR_COLUMNS, Outcome, Table, factor_scores
from accuracy.sittings import read_rows, write_rows
from onnx_eta.collection.calibration.workloads import saved
from onnx_eta.collection.networks import nodes, sampling
from onnx_eta.collection.timing.host.contention import ContentionMonitor
from onnx_eta.collection.timing.tracing import options_for
from onnx_eta.collection.timing.workers.worker import Worker, WorkerError
from onnx_eta.reporting.terminal import table

FIRST_SEED = 6_000_000
SHORTEST_MS, WITHIN, PASSES = 0.1, 1.5, 3


class ScoredNode(NamedTuple):
    op: str
    outcome: Outcome
    keeps_half: bool


def drawn(seed: int) -> sampling.Sample:
    return sampling.design(sampling.NODES, nodes.index_of(seed))


def timed(seeds: Iterator[int], scratch: Path) -> Iterator[tuple[int, float]]:
    """Yield each valid node's seed with its fastest run of one round."""
    options, monitor = options_for("enable_all", 1, 20), ContentionMonitor()
    while True:
        with suppress(WorkerError), Worker(8000) as worker:  # an invalid node ends its worker
            worker.await_start()
            for seed in seeds:
                worker.call("load", scratch, options, saved(drawn(seed), scratch).feeds, None, timeout=20)
                worker.call("run", timeout=20)
                samples, _ = monitor.watch(1, partial(worker.call, "round", 0, timeout=20))
                yield seed, min(samples)
            return


def measure(wanted: int, scratch: Path) -> list[dict]:
    is_long = (each for each in timed(count(FIRST_SEED), scratch) if each[1] > SHORTEST_MS)
    passes = {seed: [ms] for seed, ms in islice(is_long, round(1.1 * wanted))}  # some only seemed long
    for seed, ms in timed(iter([*passes] * (PASSES - 1)), scratch):
        passes[seed].append(ms)
    rows = [{"seed": seed, "min_ms": min(times), "passes": times} for seed, times in passes.items()]
    return [row for row in rows if row["min_ms"] > SHORTEST_MS][:wanted]


def scored(rows: list[dict], machine: object) -> list[ScoredNode]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for row in rows:
            drawn(row["seed"]).network.save(file := Path(folder, f"{row['seed']}.onnx"))
            comparison = onnx_eta.compare(
                file, machine=machine, threads=1, budget_ms=row["min_ms"] / 2, breakdown=True
            )
            file.unlink()
            prediction = next(iter(comparison.predictions), None)
            kernels = prediction.breakdown.kernels if prediction else []
            outcome = Outcome.of(prediction, "min_ms", row["min_ms"])
            found.append(
                ScoredNode(kernels[0].op if kernels else "none", outcome, comparison.verdict == "kept")
            )
    return found


def summary(found: list[ScoredNode]) -> Table:
    cells = factor_scores([each.outcome for each in found], WITHIN)
    return Table(
        ["nodes", f"within {WITHIN}x", *FACTOR_COLUMNS, "keep a budget of half their time"],
        [[f"{len(found):,}", *cells, f"{mean(each.keeps_half for each in found):.1%}"]],
    )


def main(parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--machine", default="local", help="predict for this machine")
    parser.add_argument("--worst", type=int, default=0, help="name the operators that are most often off")
    given = parser.parse_args()
    if not given.file.exists():
        given.file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write_rows(measure(given.count, Path(folder, "node.onnx")), given.file)
    with in_home():
        found = scored(read_rows(given.file)[: given.count], given.machine)
    print(table(*summary(found)))
    off = Counter(each.op for each in found if each.outcome.factor > WITHIN)
    for op, number in off.most_common(given.worst):
        print(f"{op}: {number} of {sum(each.op == op for each in found)}")
