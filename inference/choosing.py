"""Which predictor answers for a machine."""

from collections.abc import Sequence
from functools import cache, cached_property

from onnx_eta.errors import InputError, NotCalibratedError
from onnx_eta.hardware.machines import Machine
from onnx_eta.hardware.profile_store import LOCAL, ProfileStore
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import Home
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

    def __init__(
        self, home: Home, method: str = "auto", breakdown: bool = False, avoid_catalog: bool = False
    ) -> None:
        self._home, self._method, self._open = home, method, cache(CalibratedFile)
        self._is_per_operator = breakdown or method in ("calibrated", "pretrained")
        self._avoids_catalog = avoid_catalog or self._is_per_operator

    def predictor_for(self, host: Machine) -> Predictor:
        if self._method == "catalog":
            return self._catalog
        if self._method != "pretrained" and (own := self.calibration_of(host)):
            return for_machines.calibrated(host, own)
        if self._method == "calibrated":
            raise NotCalibratedError(host.name)
        if host.is_shipped or (host.kind and (self._avoids_catalog or not self._home.champion.exists())):
            return for_machines.pretrained(
                host, for_machines.nearest_file(host), self._unused_calibration(host)
            )
        if self._is_per_operator:
            raise InputError(
                f"The machine {host.name!r} is known only by its spec sheet, which the catalog predictor "
                "answers for as a whole. Name its CPU instead, as in --machine zen3."
            )
        return self._catalog

    def calibration_of(self, host: Machine) -> CalibratedFile | None:
        """A full one, unless the CPU or ONNX Runtime has changed and a fingerprint was taken since."""
        if host.is_shipped or not host.kind:
            return None
        profiles = ProfileStore(self._home)
        path, profile = (
            profiles.predictor_of(host.name, host.kind),
            profiles.fingerprinted(host.name, host.kind),
        )
        full = self._open(path) if path else None
        if not profile or not profile.fingerprint:
            return full
        then = {
            "onnxruntime": profile.fingerprint.onnxruntime,
            "microarchitecture": profile.microarchitecture,
        }
        if path and full:
            has_changed = any((full.metadata.get(key) or each) != each for key, each in then.items())
            if not has_changed or path.stat().st_mtime > profile.fingerprint.taken.timestamp():
                return full
        fitted = for_machines.from_fingerprint(host, profile.fingerprint)
        return fitted.adapted(fitted.adaptation, then)

    @cached_property
    def _catalog(self) -> CatalogPredictor:
        return CatalogPredictor(champion_or_starter(self._home))

    def _unused_calibration(self, host: Machine) -> list[BlindSpot]:
        def described(profile: MachineProfile) -> str:
            cpu = for_machines.title_of(profile.microarchitecture) or profile.cpu
            return f"{cpu}, {profile.spec.num_cores} cores"

        calibrated = ProfileStore(self._home).calibrated_own() if host.name == LOCAL else []
        if not calibrated or host.kind in (each.kind for each in calibrated):
            return []
        others = map(described, calibrated)
        warning = (
            f"This home's calibration is for another CPU ({'; '.join(others)}), as after a virtual machine "
            "has moved, so the pretrained predictor answered. Run `onnx-eta calibrate` again for this one."
        )
        return [BlindSpot(warning)]
