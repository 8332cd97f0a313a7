"""Plan a service. This works in the base install."""

from collections.abc import Mapping, Sequence

from onnx_eta.arguments import Model, several
from onnx_eta.features.sources.folders import exports_in
from onnx_eta.features.sources.locating import located
from onnx_eta.hardware.machines import Machine, find_machines, thread_counts_up_to
from onnx_eta.hardware.profile_store import LOCAL
from onnx_eta.hardware.spec_sheets import SpecSheet
from onnx_eta.inference.grid import Grid, Settings
from onnx_eta.inference.planning.mixes import Mix, Shares
from onnx_eta.inference.planning.search import BATCHES, Demand, Search
from onnx_eta.inference.results.deployments import Deployment, Planning

_MOST_THREADS = 16  # for one request. More seldom gain


def plan(
    model: Model,
    *,
    rate: float,
    p99_ms: float,
    machine: str | SpecSheet | Sequence[str | SpecSheet] = LOCAL,
    threads: int | Sequence[int] = (),
    batch: int | Sequence[int] = (),
    variant: str | Sequence[str] = "enable_all",
    shapes: Mapping[str, Shares[tuple[int, ...]]] | None = None,
    dims: Mapping[str, Shares[int]] | None = None,
    values: Mapping[str, Shares[float]] | None = None,
    prompt_tokens: Shares[int] | None = None,
    new_tokens: Shares[int] | None = None,
    audio_seconds: Shares[float] | None = None,
    sample_rate: int | None = None,
    prices: Mapping[str, float] | None = None,
    memory_budget_mb: float | None = None,
    upper_end: bool = False,
    method: str = "auto",
) -> Planning:
    """The ways to answer `rate` requests a second, and 99% of them within `p99_ms`. The model is never run.

    A size may be a mapping from sizes to their shares of the requests, as in {16: 0.7, 256: 0.3}. It tries
    the `threads` and `batch` sizes that are given, or else powers of two. `memory_budget_mb` is for each
    machine. With `upper_end`, a run takes the upper end of its time's interval.
    """
    demand = Demand(rate, p99_ms, several(batch) or BATCHES, upper_end, memory_budget_mb)
    lengths = {"prompt_tokens": prompt_tokens, "new_tokens": new_tokens, "audio_seconds": audio_seconds}
    mix, deployments, rejections = Mix.of(shapes, dims, values, lengths), list[Deployment](), list[str]()
    settings = mix.settings | Settings(variant=variant, sample_rate=sample_rate, method=method)
    with located([model]) as paths:
        for host in find_machines(several(machine), prices or {}):
            on_it = Settings(machine=[host], threads=several(threads) or _thread_counts(host))
            grid = Grid(paths, settings | on_it, by_cpu=True)
            for export in exports_in(paths[0]):
                cases = list(grid.cases(export, breakdown=False))
                search = Search(grid, cases, mix.shares_of(cases), demand)
                deployments += (found := list(search.deployments()))
                rejections += [] if found else [search.rejection()]
    return Planning(sorted(deployments, key=_expense), rejections)


def _thread_counts(host: Machine) -> list[int]:
    return thread_counts_up_to(min(host.cores or host.spec.num_cores, _MOST_THREADS))


def _expense(each: Deployment) -> tuple[float, ...]:
    used = each.count * each.workers * each.threads
    return each.cost_per_hour is None, each.cost_per_hour or 0, each.cores, used, each.p99_ms
