"""Find a machine's calibrated predictor in the registry, from a host that may not know the machine."""

from dataclasses import replace

from mlflow.entities.model_registry import ModelVersion as Registered

from onnx_eta.errors import InputError
from onnx_eta.hardware.machines import local_profile
from onnx_eta.hardware.profile_files import read_profile
from onnx_eta.hardware.profile_store import LOCAL, ProfileStore, checked_name
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.home import Home
from onnx_eta.registry.backend.connection import connect, explaining_failures
from onnx_eta.registry.versions.artifacts import PROFILE_FILE, fetched
from onnx_eta.registry.versions.labels import CALIBRATED, CHAMPION, KIND
from onnx_eta.registry.versions.model_version import ModelVersion
from onnx_eta.registry.versions.registry import Registry


def pull_calibrated(home: Home, machine: str) -> ModelVersion:
    """Copy a machine's champion into the home, and its profile too if the home has none.

    A machine that the home knows may go by another name in the registry.
    """
    client, profiles = connect(home), ProfileStore(home)
    profile = local_profile(home) if machine.lower() == LOCAL else profiles.named(machine)
    champions = _champions(home)
    named = _names_of(profile, champions) if profile else _called(machine, champions)
    if not named:
        remedy = f"Choose from {', '.join(champions)}." if champions else "Run `onnx-eta calibrate` on it."
        raise InputError(f"The registry has no calibrated champion for the machine {machine!r}. {remedy}")
    name = checked_name(named[0])
    if not profile:
        if KIND not in champions[name].tags:
            raise InputError(
                f"{name}'s champion was registered without its profile. Run `onnx-eta machine export FILE` "
                "there and `onnx-eta machine add FILE` here, and pull again."
            )
        with fetched(home, client, champions[name], PROFILE_FILE) as file:
            profile = read_profile(file)
        profiles.add(profile, name)
    registry = Registry(home, replace(profile, name=name))
    return registry.version(registry.pull())


def names_with_a_champion(home: Home, machine: MachineProfile) -> list[str]:
    """List the names under which this kind of machine has a champion: its own first, then the latest."""
    return _names_of(machine, _champions(home))


def _champions(home: Home) -> dict[str, Registered]:
    """Give every calibrated champion, by the name of its machine."""
    client = connect(home)
    with explaining_failures(home):
        return {
            each.name.removeprefix(CALIBRATED): client.get_model_version_by_alias(each.name, CHAMPION)
            for each in client.search_registered_models(f"name LIKE '{CALIBRATED}%'", max_results=1000)
            if CHAMPION in each.aliases
        }


def _called(machine: str, champions: dict[str, Registered]) -> list[str]:
    return [name for name in champions if name.lower() == machine.lower()]


def _names_of(profile: MachineProfile, champions: dict[str, Registered]) -> list[str]:
    """List the champions' names that fit a profile. A machine can be renamed, and its hardware can change."""
    kinds = {name: each.tags.get(KIND) for name, each in champions.items()}
    own = [name for name in _called(profile.name, champions) if kinds[name] in (None, profile.kind)]
    alike = [name for name in champions if kinds[name] == profile.kind and name not in own]
    return own + sorted(alike, key=lambda name: -champions[name].creation_timestamp)
