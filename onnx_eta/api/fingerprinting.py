"""Calibrate quickly, by a fingerprint. This works in the base install."""

import logging
from dataclasses import dataclass, replace

from onnx_eta.collection.calibration.fingerprinting import take_fingerprint
from onnx_eta.collection.calibration.probing import stored_or_reported
from onnx_eta.hardware.machines import find_machine
from onnx_eta.hardware.profile_store import LOCAL, ProfileStore
from onnx_eta.home import Home
from onnx_eta.inference.choosing import choose
from onnx_eta.inference.per_operator import for_machines
from onnx_eta.inference.per_operator.adapting import from_fingerprint

log = logging.getLogger(__name__)

_MEASURING_SECONDS = 75  # which leaves time to start, and to end the last network, within 90


@dataclass(frozen=True)
class QuickCalibration:
    machine: str
    """The name of the profile that holds the fingerprint."""
    networks: int
    nearest_cpu: str
    """The measured microarchitecture that the fit starts from."""
    median_error: float
    """On the fingerprint's own networks, each predicted by a fit without it."""
    in_use: bool
    """False if this home has a full calibration, which goes on answering."""


def calibrate_quickly() -> QuickCalibration:
    """Take this machine's fingerprint, in at most 90 seconds. `predict` then fits its estimates to it."""
    home = Home.current()
    home.folder("machines")  # a home that can't be written is told before the wait
    log.info("Timing small networks for %d s. Leave the machine idle meanwhile", _MEASURING_SECONDS)
    fingerprint = take_fingerprint(_MEASURING_SECONDS)
    ProfileStore(home).keep_own(profile := replace(stored_or_reported(home), fingerprint=fingerprint))
    host = find_machine(LOCAL)
    (answering,) = choose([host])
    in_use = answering.metadata.get("name") == from_fingerprint.NAME
    fitted = answering if in_use else for_machines.from_fingerprint(host, fingerprint)
    return QuickCalibration(
        machine=profile.name,
        nearest_cpu=for_machines.nearest_measured_cpu(host),
        in_use=in_use,
        **fitted.metadata["figures"],
    )
