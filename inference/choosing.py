"""Which predictor answers for a machine."""

from collections.abc import Sequence
from functools import cache, cached_property

from onnx_eta.errors import InputError, NotCalibratedError
from onnx_eta.hardware.machines import Machine
from onnx_eta.hardware.profile_store import LOCAL, ProfileStore
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import Home
from onnx_eta.inference import shipped
from onnx_eta.inference.blind_spots import BlindSpot
from onnx_eta.inference.catalog.predictor import CatalogPredictor
from onnx_eta.inference.catalog.starter import champion_or_starter
from onnx_eta.inference.per_operator import for_machines
from onnx_eta.inference.per_operator.exported import CalibratedFile
from onnx_eta.inference.predictor import Predictor
from onnx_eta.inference.remote.server import Server

METHODS = ["auto", "calibrated", "pretrained", "catalog"]


def choose(
    hosts: Sequence[Machine],
    method: str = "auto",
    *,
    breakdown: bool = False,
    server: Server | None = None,
    avoid_catalog: bool = False,
) -> list[Predictor]:
    """One for each machine. With `breakdown`, each must be able to give one."""
    if method not in METHODS:
        raise InputError(f"The method {method!r} does not exist. Choose from {', '.join(METHODS)}.")
    if server and method not in ("auto", server.method):
        raise InputError(
            f"{server.url} has a {server.method} predictor, not a {method} one. "
            "Leave out --server or --method."
        )
    if breakdown and (server.method if server else method) == "catalog":
        raise InputError("That needs a per-operator predictor. Leave out --server and --method catalog.")
    source = server or HomePredictors(Home.current(), method, breakdown, avoid_catalog)
    return [source.predictor_for(host) for host in hosts]


class HomePredictors:
    """Those that a home has, and those in the wheel. Each file is opened once."""

    def __init__(self, home: Home, method: str, breakdown: bool, avoid_catalog: bool) -> None:
        self._home, self._method, self._open = home, method, cache(CalibratedFile)
        self._is_per_operator = breakdown or method in ("calibrated", "pretrained")
        self._avoids_catalog = avoid_catalog or self._is_per_operator

    def predictor_for(self, host: Machine) -> Predictor:
        if self._method == "catalog":
            return self._catalog
        own = None if host.is_shipped else ProfileStore(self._home).predictor_of(host.name, host.kind)
        if own and self._method != "pretrained":
            return for_machines.calibrated(host, self._open(own))
        if self._method == "calibrated":
            raise NotCalibratedError(host.name)
        if host.is_shipped or (host.kind and (self._avoids_catalog or not self._home.champion.exists())):
            file = self._open(shipped.pretrained_file(for_machines.nearest_measured_cpu(host)))
            return for_machines.pretrained(host, file, [] if own else self._unused_calibration(host))
        if self._is_per_operator:
            raise InputError(
                f"The machine {host.name!r} is known only by its spec sheet, which the catalog predictor "
                "answers for as a whole. Name its CPU instead, as in --machine zen3."
            )
        return self._catalog

    @cached_property
    def _catalog(self) -> CatalogPredictor:
        return CatalogPredictor(champion_or_starter(self._home))

    def _unused_calibration(self, host: Machine) -> list[BlindSpot]:
        def described(profile: MachineProfile) -> str:
            cpu = for_machines.title_of(profile.microarchitecture) or profile.cpu
            return f"{cpu}, {profile.spec.num_cores} cores"

        files = sorted(self._home.root.glob("champions/calibrated-*.onnx")) if host.name == LOCAL else []
        kinds, profiles = (file.stem.removeprefix("calibrated-") for file in files), ProfileStore(self._home)
        others = [described(profile) for kind in kinds if (profile := profiles.readable_own(kind))]
        warning = (
            f"This home's calibration is for another CPU ({'; '.join(others)}), as after a virtual machine "
            "has moved, so the pretrained predictor answered. Run `onnx-eta calibrate` again for this one."
        )
        return [BlindSpot(warning)] if others else []
