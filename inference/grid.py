"""The machines, sizes and predictors of one call, checked and loaded once for all its models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import count, product
from pathlib import Path
from typing import TypedDict

import onnx

from onnx_eta.arguments import several
from onnx_eta.columns import expand_variants
from onnx_eta.errors import InputError
from onnx_eta.features.generation.decoders import is_decoder
from onnx_eta.features.generation.generators import Generator, generates
from onnx_eta.features.generation.plans import Plan, Run, plan_of
from onnx_eta.features.generation.requests import Request, Seconds, Tokens, requests_of
from onnx_eta.features.generation.speech import sized_for_audio
from onnx_eta.features.graph.reading.loading import load_model
from onnx_eta.features.graph.shapes.bindings import Bindings, Interface, require_known
from onnx_eta.features.graph.shapes.size_files import SavedSizes
from onnx_eta.features.graph.shapes.sweeps import Batches, Dims, Shapes, Sweep, Values
from onnx_eta.features.inspection.analysis import analyse
from onnx_eta.features.per_operator.runtime_graph import KnownGraphs
from onnx_eta.features.sources.folders import Export, exports_in
from onnx_eta.hardware.machines import Machine, find_machines
from onnx_eta.hardware.profile_store import LOCAL
from onnx_eta.hardware.spec_sheets import SpecSheet
from onnx_eta.home import Home
from onnx_eta.inference.anchors.correcting import Corrector
from onnx_eta.inference.anchors.store import AnchorStore
from onnx_eta.inference.cases import Case, Part
from onnx_eta.inference.choosing import choose
from onnx_eta.inference.footprint.predictor import FootprintPredictor
from onnx_eta.inference.generation.totals import Totals
from onnx_eta.inference.predictor import Answer, Predictor, Setting
from onnx_eta.inference.remote.server import Server
from onnx_eta.inference.results.predictions import Prediction
from onnx_eta.inference.sized_model import SizedModel

MOST_ROWS = 100_000


class Settings(TypedDict, total=False):
    """The keywords of `predict`."""

    machine: str | SpecSheet | Sequence[str | SpecSheet | Machine]
    threads: int | Sequence[int]
    variant: str | Sequence[str]
    shapes: Shapes | None
    dims: Dims | None
    values: Values | None
    batch: Batches | None
    server: str | None
    method: str
    breakdown: bool
    prices: Mapping[str, float] | None
    prompt_tokens: Tokens
    new_tokens: Tokens
    audio_seconds: Seconds
    sample_rate: int | None
    sizes: str | Path | None


class Grid:
    def __init__(
        self,
        models: Sequence[Path],
        given: Settings,
        most_rows: int = MOST_ROWS,
        *,
        by_cpu: bool = False,
        anchored: bool = True,
    ) -> None:
        """With `by_cpu`, a machine that is known only by its spec sheet gets the nearest measured CPU.

        Versions of a model are compared without being `anchored`, since only some may have been measured.
        """
        self._sweep = Sweep.of(
            given.get("shapes"), given.get("dims"), given.get("values"), given.get("batch")
        )
        if file := given.get("sizes"):
            self._sweep = self._sweep.with_saved(SavedSizes.read(Path(file)))
        self._requests = requests_of(
            given.get("prompt_tokens"),
            given.get("new_tokens"),
            given.get("audio_seconds"),
            given.get("sample_rate"),
        )
        self._known: KnownGraphs = {}
        self.footprints = FootprintPredictor(Home.current())
        machines, threads = several(given.get("machine", LOCAL)), several(given.get("threads", ()))
        variants = expand_variants(several(given.get("variant", "enable_all")))
        sizes = self._sweep.count * len(self._requests)
        rows = len(models) * sizes * len(machines) * (len(threads) or 1) * len(variants)
        if rows > most_rows:
            raise InputError(
                f"That is {rows:,} predictions, and the limit is {most_rows:,}. "
                "Give fewer models, machines, threads, variants or sizes."
            )
        server = Server(url) if (url := given.get("server")) else None
        named = [server.machine_for(each) if server else each for each in machines]
        hosts = find_machines(named, given.get("prices") or {})
        method, breakdown = given.get("method", "auto"), given.get("breakdown", False) or by_cpu
        if by_cpu and not server:
            hosts = [host if host.kind else replace(host, is_shipped=True) for host in hosts]
        self._anchors = AnchorStore(Home.current()) if anchored and method == "auto" and not server else None
        self._correctors: dict[Path, Corrector] = {}
        self.settings: list[Setting] = []
        self.rows_of: dict[Predictor, list[int]] = defaultdict(list)
        """Which of the settings each predictor answers for."""
        # The catalog has seen nothing like a decoder's step.
        may_generate = any(self._requests[0]) or any(path.is_dir() for path in models)
        predictors = choose(hosts, method, breakdown=breakdown, server=server, avoid_catalog=may_generate)
        for host, predictor in zip(hosts, predictors, strict=True):
            for number, variant in product(threads or [host.spec.num_cores], variants):
                self.rows_of[predictor].append(len(self.settings))
                self.settings.append(Setting(host.with_threads(number), variant))
        if not self._requests[0].counts_tokens:
            self._require_known_names(models)

    def predictions(self, path: Path, *, breakdown: bool) -> list[Prediction]:
        cases = (case for export in exports_in(path) for case in self.cases(export, breakdown=breakdown))
        return [prediction for case in cases for prediction in case.predictions]

    def cases(self, export: Export, *, breakdown: bool) -> Iterator[Case]:
        """With a `breakdown` for each machine that can give one."""
        proto, self._known, self._correctors = load_model(export.file), {}, {}
        is_generation = generates(export, proto, self._requests)
        sweep = self._sweep if is_generation else self._sweep.within(Interface.of(proto.graph))
        lacks = self._sweep.about_unused(sweep)
        for given in sweep.bindings():
            generator = Generator.around(export.file, proto, given.dims) if is_generation else None
            for request in self._requests:
                case = Case(export, given, request, [], [])
                if generator:
                    yield self._generation(case, plan_of(generator, request, given), breakdown)
                else:
                    yield self._one_run(case, proto, lacks, breakdown)

    def case(self, export: Export, given: Bindings, request: Request, *, breakdown: bool) -> Case:
        """At other sizes than the grid's own, or of another file."""
        proto, case = load_model(export.file), Case(export, given, request, [], [])
        if generates(export, proto, self._requests):
            return self._generation(
                case, plan_of(Generator.around(export.file, proto, given.dims), request, given), breakdown
            )
        return self._one_run(case, proto, [], breakdown)

    def batched(self, case: Case, batch: int) -> Case:
        """The case with that many inferences in a run. It is an error if the file does not allow that."""
        dims = {name: size for name, size in case.given.dims.items() if "batch" not in name.lower()}
        given = replace(case.given, dims=dims, batch=batch, resizable=False)
        found = self.case(case.export, given, case.request, breakdown=False)
        one, many = [part.model.analysis.inspection for part in (case.parts[0], found.parts[0])]
        if found.predictions[0].batch != batch or one.outputs == many.outputs:
            raise InputError(
                f"{case.export.name} takes no batch of {batch}. Export it with an open batch size."
            )
        return found

    def like(self, row: int, settings: Sequence[Setting]) -> "Grid":
        """For other threads and variants on the machine of that row."""
        other, predictor = copy(self), next(each for each, rows in self.rows_of.items() if row in rows)
        other.settings, other.rows_of = list(settings), {predictor: list(range(len(settings)))}
        return other

    def parts(self, runs: Iterable[Run], *, breakdown: bool) -> list[Part]:
        sized = ((SizedModel(analyse(run.file, run.bindings, run.model), self._known), run) for run in runs)
        return [Part(model, self._answers(model, breakdown), run.times, run.phase) for model, run in sized]

    def _one_run(self, case: Case, proto: onnx.ModelProto, lacks: list[str], breakdown: bool) -> Case:
        bindings, _, warnings = sized_for_audio(case.export.file, proto, case.given, case.request)
        model = SizedModel(analyse(case.export.file, bindings, proto), self._known)
        answers = self._anchored(case.export.file, model, self._answers(model, breakdown))
        case = self._with_footprints(replace(case, parts=[Part(model, answers)]))
        rows = zip(count(), self.settings, case.parts[0].answers)
        return replace(case, predictions=[case.prediction(*row, [*warnings, *lacks]) for row in rows])

    def _generation(self, case: Case, plan: Plan, breakdown: bool) -> Case:
        case = self._with_footprints(
            replace(case, plan=plan, parts=self.parts(plan.runs, breakdown=breakdown))
        )
        totals = [Totals(plan, case.parts, row, host) for row, (host, _) in enumerate(self.settings)]
        rows = (
            case.prediction(each.row, self.settings[each.row], each.answer, [], each.generation)
            for each in totals
        )
        return replace(case, predictions=list(rows))

    @property
    def _predictors(self) -> list[tuple[Setting, Predictor]]:
        predictors = {row: predictor for predictor, rows in self.rows_of.items() for row in rows}
        return [(setting, predictors[row]) for row, setting in enumerate(self.settings)]

    def _anchored(self, file: Path, model: SizedModel, answers: list[Answer]) -> list[Answer]:
        if not self._anchors:
            return answers
        if file not in self._correctors:
            self._correctors[file] = Corrector(
                self._anchors.of(file), lambda sizes: SizedModel(analyse(file, sizes), self._known)
            )
        rows = zip(self._predictors, answers, strict=True)
        return [self._correctors[file].corrected(model, *asked, answer) for asked, answer in rows]

    def _with_footprints(self, case: Case) -> Case:
        models = [part.model for part in case.parts]
        return replace(case, footprints=self.footprints.predict(models, case.plan, self._predictors))

    def _answers(self, model: SizedModel, breakdown: bool) -> list[Answer]:
        answers: dict[int, Answer] = {}
        for predictor, rows in self.rows_of.items():
            settings = [self.settings[row] for row in rows]
            answers |= zip(rows, predictor.predict(model, settings, breakdown=breakdown), strict=True)
        return [answers[row] for row in sorted(answers)]

    def _require_known_names(self, models: Sequence[Path]) -> None:
        """A size holds for the models that have its name, and one of them must."""
        interfaces = []
        for path in models if self._sweep.names else []:
            with suppress(InputError):  # it is reported in its turn
                graphs = [load_model(each.file) for each in exports_in(path)]
                if path.is_dir() and any(map(is_decoder, graphs)):
                    return  # its plan checks them, against all its graphs
                interfaces.append(Interface.of(graphs[0].graph))
                if self._sweep.within(interfaces[-1]) == self._sweep:
                    return
        if interfaces and len(interfaces) == len(models):
            require_known(self._sweep.bindings()[0], interfaces)
