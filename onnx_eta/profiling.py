"""Profile this machine, and carry profiles between hosts. Only the probes need the pipeline extra."""

import logging
from importlib.util import find_spec
from pathlib import Path

from onnx_eta.collection import probing
from onnx_eta.features.local_machine import describe_system
from onnx_eta.features.machines import find_profile
from onnx_eta.features.profile_files import read_profile, write_profile
from onnx_eta.features.profile_store import LOCAL, ProfileStore
from onnx_eta.features.profiles import MachineProfile
from onnx_eta.home import Home, written_atomically

log = logging.getLogger(__name__)


def profile_machine(name: str | None = None) -> MachineProfile:
    """Profile this machine, under its host name unless given another, and keep the profile in the home."""
    profile = probing.profile_machine(Home.current(), name)
    if profile.probes and find_spec("matplotlib"):
        from onnx_eta.reporting.plots import memory_hierarchy

        picture = ProfileStore(Home.current()).own_file(profile.kind).with_suffix(".png")
        with written_atomically(picture) as draft:
            memory_hierarchy(profile).savefig(draft)
        log.info("Latency and bandwidth against the working set: %s", picture)
    return profile


def machines() -> list[MachineProfile]:
    """The profiles that were made with this home, and then those that were added to it."""
    return ProfileStore(Home.current()).all()


def export_machine(file: str | Path, *, machine: str = LOCAL) -> MachineProfile:
    """Write a profile as one file. This machine is profiled first if it has not been."""
    if machine.lower() == LOCAL:
        profile = ProfileStore(Home.current()).own(describe_system().kind) or profile_machine()
    else:
        profile = find_profile(machine)
    write_profile(profile, Path(file))
    return profile


def add_machine(file: str | Path, *, name: str | None = None) -> MachineProfile:
    """Keep another host's exported profile, so that `predict` knows its name."""
    return ProfileStore(Home.current()).add(read_profile(Path(file)), name)
