"""The commands that make each change with the real tools."""

import glob
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

import onnx

from onnx_eta.arguments import EXPORTER, HUB, local_path, shown_name
from onnx_eta.columns import OPTIMISATION_LEVELS
from onnx_eta.features.changes.precisions.int4 import BLOCK, INT8_ARITHMETIC
from onnx_eta.features.changes.preparing import has_weights_in_nodes
from onnx_eta.features.graph.protos import external_locations
from onnx_eta.features.inspection.analysis import Analysis
from onnx_eta.features.sources.folders import GENAI_CONFIG, with_repository
from onnx_eta.inference.advice.rewritten import analyses_of
from onnx_eta.inference.cases import Scenario
from onnx_eta.inference.per_operator.denormals import FLUSH_DENORMALS

_QUANTISE = """from onnxruntime.quantization import quantize_dynamic
quantize_dynamic(source, target{options}{external})"""
_TOOLS = {
    "int8": _QUANTISE.replace("{options}", ""),
    "int8_matmul": _QUANTISE.replace("{options}", ', op_types_to_quantize=["MatMul"]'),
    "int8_static": """import numpy, types
from onnxruntime.quantization import quantize_static
samples = iter([{sample}])  # put real inputs here
quantize_static(source, target, types.SimpleNamespace(get_next=lambda: next(samples, None)){external})""",
    "int4": f"""# This tool needs `pip install onnx-ir`.
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
tool = MatMulNBitsQuantizer(source, block_size={BLOCK}, is_symmetric=True, accuracy_level={INT8_ARITHMETIC})
tool.process()
tool.model.save_model_to_file(target{{external}})""",
    "float16": """# This tool needs `pip install sympy`.
import onnx
from onnxruntime.transformers.onnx_model import OnnxModel
model = OnnxModel(onnx.load(source))
model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
model.save_model_to_file(target{external})""",
}
_FOR_EACH_FILE = """import pathlib, shutil
old, new = pathlib.Path({old}), pathlib.Path({new})
new.mkdir(exist_ok=True)
for pattern in {kept}:
    for file in old.glob(pattern):
        shutil.copy(file, new)
for name in {names}:
    (new / name).parent.mkdir(exist_ok=True)
    source, target = str(old / name), str(new / name)
"""
_SESSION = """import onnxruntime
options = onnxruntime.SessionOptions()
{assignments}
session = onnxruntime.InferenceSession({file}, options)"""
_OVERLAY = """import json, onnxruntime_genai
config = onnxruntime_genai.Config({folder})
config.overlay(json.dumps({settings}))
model = onnxruntime_genai.Model(config)"""
_STORE_WEIGHTS = """import onnx_eta
onnx_eta.rewrite(source, target, "stored_weights")  # the tool finds no weights that are in nodes
source = target
"""


class SessionSettings(NamedTuple):
    """The settings that a change gives a session."""

    threads: int | None = None
    variant: str | None = None
    max_length: int | None = None
    flush_denormals: bool = False


def for_changes(scenario: Scenario, changes: Sequence[str], session: SessionSettings | None = None) -> str:
    """Return the command that makes the `changes` to the graph in turn, and then opens the `session`.

    It writes the changed file, or a folder with a generation's files, into the working folder. A model that
    was built from its configuration is exported instead.
    """
    lines, file = [], _source_of(scenario)
    for number, change in enumerate([] if scenario.export.build else changes, 1):
        source, file = file, written_by(scenario, changes[:number])
        if scenario.plan:  # which takes only one
            lines.append(_for_each_file(scenario, file) + indent(_tool(change, scenario), "    "))
            file /= scenario.export.file.absolute().relative_to(_folder_of(scenario))
        else:
            lines.append(f"source, target = {_text(source)}, {_text(file)}\n{_tool(change, scenario)}")
    if session and any(session):
        lines.append(_opening(scenario, file, session))
    return _python(scenario, "\n".join(lines))


def _opening(scenario: Scenario, file: Path, session: SessionSettings) -> str:
    level = session.variant and OPTIMISATION_LEVELS[session.variant]
    options = {"intra_op_num_threads": session.threads, "graph_optimization_level": level}
    options = {name: value for name, value in options.items() if value}
    if scenario.plan and scenario.export.file.with_name(GENAI_CONFIG).is_file():
        options |= {FLUSH_DENORMALS: "1"} if session.flush_denormals else {}
        overlay: dict[str, object] = {"model": {"decoder": {"session_options": options}}} if options else {}
        overlay |= {"search": {"max_length": session.max_length}} if session.max_length else {}
        return _OVERLAY.format(folder=_text(file.parent), settings=json.dumps(overlay))
    if level:
        options["graph_optimization_level"] = f"onnxruntime.GraphOptimizationLevel.{level}"
    lines = [f"options.{name} = {value}" for name, value in options.items()]
    if session.flush_denormals:
        lines.append(f'options.add_session_config_entry("{FLUSH_DENORMALS}", "1")')
    return _SESSION.format(assignments="\n".join(lines), file=_text(file))


def written_by(scenario: Scenario, changes: Sequence[str]) -> Path:
    """Return the file, or a generation's folder, that the command for these changes writes."""
    if scenario.plan:
        return Path(".".join([_folder_of(scenario).name, *changes]))
    return Path(".".join([_source_of(scenario).stem, *changes, "onnx"]))


def _is_unexported(scenario: Scenario) -> bool:
    return scenario.model.analysis.proto.producer_name == EXPORTER


def _source_of(scenario: Scenario) -> Path:
    file = local_path(scenario.export.file)
    return Path(file.name.removesuffix(".onnx") + ".onnx") if _is_unexported(scenario) else file


def _folder_of(scenario: Scenario) -> Path:
    return with_repository(scenario.export.file.parent)[-1]


def _for_each_file(scenario: Scenario, new: Path) -> str:
    old = _folder_of(scenario)
    names = [each.absolute().relative_to(old).as_posix() for each in analyses_of(scenario)]
    lists = {"names": json.dumps(names), "kept": json.dumps(_kept(scenario))}
    return _FOR_EACH_FILE.format(old=_text(local_path(old)), new=_text(new), **lists)


def _kept(scenario: Scenario) -> list[str]:
    """Return patterns for what else a generation's library reads: settings, tokenizer, other graphs."""
    folder, changed = _folder_of(scenario), {each.name for each in analyses_of(scenario)}
    graphs = {each.name for each in folder.glob("*.onnx")} if (folder / GENAI_CONFIG).is_file() else set()
    others = [f"{glob.escape(name)}*" for name in sorted(graphs - changed)]
    return ["*.json", "*.jinja", "*.model", "*.txt", *others]


def _download(scenario: Scenario) -> str:
    """Return the command that downloads the model's own files, since a repository may hold many others."""
    from onnx_eta.features.sources.hub import download_command

    folder = _folder_of(scenario)
    patterns = _kept(scenario) if scenario.plan else []
    for file, analysis in analyses_of(scenario).items():
        names = {file.name, *external_locations(analysis.proto.graph)}
        patterns += sorted((file.parent.relative_to(folder) / name).as_posix() for name in names)
    return download_command(shown_name(folder), patterns)


def _tool(change: str, scenario: Scenario) -> str:
    """Return the lines of Python that make `target` of `source`."""
    analysis = scenario.model.analysis
    if change not in _TOOLS:
        shapes = json.dumps(
            {each.name: each.static_shape_or_none for each in analysis.inputs if each.static_shape_or_none}
        )
        sizes = "" if scenario.plan else f", shapes={shapes}"
        return f'import onnx_eta\nonnx_eta.rewrite(source, target, "{change}"{sizes})'
    is_external = any(each.external for each in analysis.program.constants.values())
    external = ", use_external_data_format=True" if is_external else ""
    tool = _TOOLS[change].format(external=external, sample=_sample(analysis))
    return _STORE_WEIGHTS + tool if has_weights_in_nodes(analysis) else tool


def _sample(analysis: Analysis) -> str:
    """Return a dict of made-up inputs, as Python."""
    items = []
    for tensor in (each for each in analysis.inputs if each.dtype):
        dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(tensor.dtype), list(tensor.assumed_shape)
        value = analysis.bindings.values.get(tensor.name)
        if value is None and dtype.kind == "f":
            array = f"numpy.random.random({shape})"
        else:
            array = f"numpy.full({shape}, {1 if value is None else value})"
        items.append(f'{_text(tensor.name)}: {array}.astype("{dtype}")')
    return f"{{{', '.join(items)}}}"


def _text(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def _python(scenario: Scenario, lines: str) -> str:
    command, address = shlex.join(["python", "-c", f"\n{lines}"]), shown_name(scenario.export.file)
    if build := scenario.export.build:
        export = build.command or "# No exporter writes this model yet."
        return f"{export}\n{command}" if lines else export
    if _is_unexported(scenario):
        return f"# First export the model with its weights, as {_text(_source_of(scenario))}.\n{command}"
    return f"{_download(scenario)}\n{command}" if address.startswith(HUB) else command
