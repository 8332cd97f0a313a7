"""The profiles in a home: one for each kind of machine that was profiled with it, and those added by name."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from onnx_eta.errors import InputError
from onnx_eta.hardware.profile_files import read_profile, write_profile
from onnx_eta.hardware.profiles import MachineProfile
from onnx_eta.hardware.spec_sheets import PUBLISHED_CPUS
from onnx_eta.home import Home, written_atomically

LOCAL = "local"


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise InputError(
            f"{name!r} can't name a machine. Pass --name with up to 64 letters, digits, dots and dashes."
        )
    if name.lower().replace("-", "_") in (LOCAL, *PUBLISHED_CPUS):
        raise InputError(f"The name {name!r} already stands for a machine. Pass --name with another.")
    return name


class ProfileStore:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._own, self._added = home.root / "machines/own", home.root / "machines/added"

    def own(self, kind: str) -> MachineProfile | None:
        return read_profile(self.own_file(kind)) if self.own_file(kind).exists() else None

    def readable_own(self, kind: str) -> MachineProfile | None:
        """A damaged profile must not stand in the way of its replacement."""
        try:
            return self.own(kind)
        except InputError:
            return None

    def own_file(self, kind: str) -> Path:
        return self._own / f"{kind}.json"

    def all_own(self) -> list[MachineProfile]:
        return list(map(read_profile, sorted(self._own.glob("*.json"))))

    def calibrated_own(self) -> list[MachineProfile]:
        """Those that have a fingerprint or a champion, and are not damaged."""
        profiles = filter(None, (self.readable_own(file.stem) for file in sorted(self._own.glob("*.json"))))
        return [each for each in profiles if each.fingerprint or self._home.calibrated(each.kind).exists()]

    def all(self) -> list[MachineProfile]:
        return self.all_own() + list(map(read_profile, sorted(self._added.glob("*.json"))))

    def named(self, name: str) -> MachineProfile | None:
        if self.is_added(name):
            return read_profile(self._added_file(name, "json"))
        return next((each for each in self.all_own() if each.name.lower() == name.lower()), None)

    def keep_own(self, profile: MachineProfile) -> None:
        write_profile(profile, self.own_file(profile.kind))

    def add(
        self, profile: MachineProfile, name: str | None, predictor: bytes | None = None
    ) -> MachineProfile:
        """It replaces an older one of its name and kind, and keeps from that whatever it lacks itself."""
        profile, taken = replace(profile, name=checked_name(name or profile.name)), None
        with suppress(InputError):  # a damaged profile must not stand in the way of its replacement
            taken = self.named(profile.name)
        if taken and taken.kind != profile.kind:
            raise InputError(f"Another machine is called {taken.name!r}. Pass --name with a new name.")
        if taken:
            kept = ("price_per_hour", "fingerprint")
            profile = replace(profile, **{key: getattr(profile, key) or getattr(taken, key) for key in kept})
        if predictor:
            with written_atomically(self._added_file(profile.name, "onnx")) as draft:
                draft.write_bytes(predictor)
        write_profile(profile, self._added_file(profile.name, "json"))
        return profile

    def is_added(self, name: str) -> bool:
        return any(file.stem == name.lower() for file in self._added.glob("*.json"))

    def predictor_of(self, name: str, kind: str) -> Path | None:
        """The one that came with an added profile, or the champion of its kind: whichever came last."""
        imported = [self._added_file(name, "onnx")] if self.is_added(name) else []
        files = filter(Path.exists, [*imported, self._home.calibrated(kind)])
        return max(files, key=lambda file: file.stat().st_mtime_ns, default=None)

    def fingerprinted(self, name: str, kind: str) -> MachineProfile | None:
        """The added profile of that name, or else the own one of its kind, if it has a fingerprint."""
        profiles = self.named(name) if self.is_added(name) else None, self.readable_own(kind)
        return next((each for each in profiles if each and each.fingerprint), None)

    def _added_file(self, name: str, extension: str) -> Path:
        return self._added / f"{name.lower()}.{extension}"
