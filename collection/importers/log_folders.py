"""Runs in ONNX-Predict's own layout: `node_counts.csv`, and one folder per run under `logs/`."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from onnx_eta.cells import text_of
from onnx_eta.collection.importers.table_files import read_table
from onnx_eta.collection.store.runs import Reading, assemble, identify_graphs
from onnx_eta.columns import BYTES_PER_MB, GRAPH_COLUMNS, SIZE_COLUMNS, TARGETS
from onnx_eta.errors import InputError
from onnx_eta.hardware.spec_sheets import SpecSheet, provider_of, recognise_cpu

COUNTS_FILE = "node_counts.csv"

# In each logs/N.
RESULTS_FILE = "inference_results.csv"
SETTINGS_FILE = "env.txt"
SYSTEM_FILE = "artifacts.txt"
RUN_FILES = [RESULTS_FILE, SETTINGS_FILE, SYSTEM_FILE]
_KB_PER_UNIT = {"K": 1, "M": 1024, "G": 1024**2}
_COUNT = r"[1-9]\d*"


def find_root(folder: Path, source: str) -> Path:
    """Find the folder that holds the counts and the logs: `folder` itself, or one up to three levels down."""
    for depth in range(4):
        roots = [
            found.parent
            for found in folder.glob("*/" * depth + COUNTS_FILE)
            if (found.parent / "logs").is_dir()
        ]
        if len(roots) > 1:
            places = ", ".join(sorted(str(root.relative_to(folder)) for root in roots))
            raise InputError(f"{source} holds several sets of runs ({places}). Import one at a time.")
        if roots:
            return roots[0]
    raise InputError(f"{source} has no {COUNTS_FILE} beside a logs/ folder. Give the folder that holds both.")


def read_log_folder(root: Path, source: str, encoding: str | None) -> Reading:
    results = sorted(root.glob(f"logs/*/{RESULTS_FILE}"))
    if not results:
        raise InputError(f"{source} has no logs/N/{RESULTS_FILE}. Give a folder with at least one run.")
    files = _read_counts(root / COUNTS_FILE, f"{source}: {COUNTS_FILE}", encoding)
    file_graphs = files.set_index("model")["file_graph"]

    kept, dropped, retried = [], Counter[str](), 0
    for path in results:
        name = f"{source}: logs/{path.parent.name}"
        table = read_table(path, f"{name}/{RESULTS_FILE}", encoding)
        table.require(["model", "status", *TARGETS])
        models, status = table.text("model"), table.text("status").str.upper()
        table.check(status.isin(["DONE", "FAILED"]), "status", "DONE or FAILED")
        done = status == "DONE"
        retried += int((~done & models.duplicated(keep="last")).sum())
        usable = pd.Series(True, models.index)
        for reason, passes in {
            "failed": done,
            "not run on the CPU": table.text("provider", optional=True).isin(["", "CPUExecutionProvider"]),
            "duplicates": ~models.where(done).duplicated(keep="last"),
            f"not in {COUNTS_FILE}": models.map(file_graphs).notna(),
        }.items():
            dropped[reason] += int((usable & ~passes).sum())
            usable &= passes
        machine = _read_machine(path.parent, name).row()
        times = table.where(usable).times()
        kept.append(times.assign(model=models[usable], run=path.parent.name, source=source, **machine))
    rows = pd.concat(kept, ignore_index=True)
    rows["file_graph"] = rows["model"].map(file_graphs)
    return Reading(assemble(rows, files), dict(+dropped), retried)


def _read_counts(path: Path, name: str, encoding: str | None) -> pd.DataFrame:
    table = read_table(path, name, encoding)
    published = [column.replace("_mb", "_bytes") for column in GRAPH_COLUMNS]
    table.require(published)
    features = table.numbers(published).set_axis(GRAPH_COLUMNS, axis=1).copy()
    features[SIZE_COLUMNS] /= BYTES_PER_MB
    files = features.assign(model=table.text("model"), file_graph=identify_graphs(features))
    files = files.drop_duplicates(["model", "file_graph"])
    table.check(~files["model"].duplicated(), "model", "one row of features for each model")
    return files


def _read_machine(folder: Path, name: str) -> SpecSheet:
    """Describe the machine of one `logs/N` folder, from its `env.txt` and the `lscpu` in `artifacts.txt`."""
    settings = _entries(folder / SETTINGS_FILE, "=", name)
    system = _entries(folder / SYSTEM_FILE, ":", name)

    def setting(key: str, remedy: str) -> float:
        if not re.fullmatch(rf"{_COUNT}(\.\d+)?", settings.get(key, "")):
            raise InputError(
                f"{name}/env.txt gives no positive number for {key}. Add a line {key}=N {remedy}."
            )
        return float(settings[key])

    def reported(key: str, pattern: str) -> re.Match[str]:
        # On a terminal, lscpu indents the caches under a heading, and calls `L2 cache` just `L2`.
        value = system.get(key.lower()) or system.get(key.lower().removesuffix(" cache"), "")
        if match := re.match(pattern, value):
            return match
        fault = f"gives `{key}` as {value[:40]!r}" if value else f"has no `{key}` line"
        raise InputError(
            f"{name}/artifacts.txt {fault}, so it may be empty or truncated, or not in English. "
            "It must hold the output of `LC_ALL=C lscpu` and /proc/meminfo."
        )

    def cache_kb(level: str) -> float:
        size, unit, is_total, instances = reported(
            f"{level} cache", rf"(\d+(?:[.,]\d+)?) ?([KMG])(iB)?(?: \(({_COUNT}) instance|$)"
        ).groups()
        # Before util-linux 2.34 it is one core's. Since then it is the total, and since 2.37 of what.
        if is_total and not instances:
            instances = int(reported("Core(s) per socket", _COUNT)[0]) * int(reported("Socket(s)", _COUNT)[0])
        return float(size.replace(",", ".")) * _KB_PER_UNIT[unit] / int(instances or 1)

    threads = int(setting("intra_threads", "with the number of threads used"))
    if settings.get("memory_from_slurm"):  # meminfo is the host's memory, not the job's
        memory_mb = setting("memory_from_slurm", "with the job's memory in MB")
    else:
        memory_mb = int(reported("MemTotal", r"(\d+) kB")[1]) // 1024
    model_name = reported("Model name", r".+")[0]
    if known := recognise_cpu(model_name):
        return replace(known.spec, num_cores=threads, memory_mb=memory_mb)
    from_spec_sheet = f"from the spec sheet of the {model_name}, which is not one of the published CPUs"
    return SpecSheet(
        cpu_provider=provider_of(reported("Vendor ID", r".+")[0]),
        l1d_cache_kb=cache_kb("L1d"),
        l1i_cache_kb=cache_kb("L1i"),
        l2_cache_kb=cache_kb("L2"),
        base_clock_mhz=setting("base_clock_mhz", from_spec_sheet),
        num_cores=threads,
        memory_bandwidth_gbs=setting("memory_bandwidth_gbs", from_spec_sheet),
        memory_mb=memory_mb,
    )


def _entries(path: Path, separator: str, name: str) -> dict[str, str]:
    """Read the first value that a file gives for each key."""
    if not path.is_file():
        raise InputError(
            f"{name} has no {path.name}, which describes its machine. Add it, or remove the folder."
        )
    entries = (line.partition(separator) for line in reversed(text_of(path).splitlines()))
    return {
        key.strip().lower().removeprefix("export "): value.strip().strip("\"'") for key, _, value in entries
    }
