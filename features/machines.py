"""From what a user calls a machine to its spec sheet."""

from dataclasses import dataclass

from onnx_eta.features.hardware import SpecSheet, published_cpu
from onnx_eta.features.local_machine import local_spec

LOCAL = "local"


@dataclass(frozen=True)
class Machine:
    name: str
    spec: SpecSheet
    warnings: tuple[str, ...] = ()


def find_machine(machine: str | SpecSheet) -> Machine:
    if isinstance(machine, SpecSheet):
        return Machine("spec-sheet", machine)
    if machine.lower() == LOCAL:
        spec, warnings = local_spec()
        return Machine(LOCAL, spec, tuple(warnings))
    cpu = published_cpu(machine)
    return Machine(cpu.name, cpu.spec)
