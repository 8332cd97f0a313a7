"""See what the run store holds, and take runs out of training or put them back.

Each function selects by `id`, `source`, `run`, `machine`, `model`, `onnxruntime`, `before` and `held_back`.
"""

from typing import Unpack

from onnx_eta.collection.store.selecting import Selection, conditions, select
from onnx_eta.collection.store.stored_runs import StoredRuns as StoredRuns
from onnx_eta.errors import InputError, require_pipeline_extra
from onnx_eta.home import Home
from onnx_eta.inference.anchors.store import AnchorStore


def runs(*, each: bool = False, **selection: Unpack[Selection]) -> StoredRuns:
    """What is stored, grouped by source, machine and ONNX Runtime version; with `each`, run by run too."""
    require_pipeline_extra()
    from onnx_eta.collection.store.inventory import inventory, summarise
    from onnx_eta.collection.store.run_store import RunStore

    store = RunStore(Home.current())
    return summarise(select(inventory(store), selection), store.location, each=each)


def retire_runs(
    *, reason: str, dry_run: bool = False, each: bool = False, **selection: Unpack[Selection]
) -> StoredRuns:
    """Keep runs out of later trainings. Gives those that nobody had retired already, as they now are."""
    if not reason.strip():
        raise InputError("The reason is empty. Say with --reason why the runs are retired.")
    return _change(selection, reason, dry_run=dry_run, each=each)


def restore_runs(*, dry_run: bool = False, each: bool = False, **selection: Unpack[Selection]) -> StoredRuns:
    """Let later trainings use retired runs again. Gives those that were retired, as they now are."""
    return _change(selection, None, dry_run=dry_run, each=each)


def _change(selection: Selection, reason: str | None, *, dry_run: bool, each: bool) -> StoredRuns:
    """Retire with a `reason`, or restore without one."""
    if not conditions(selection):
        raise InputError(
            "Say which runs, with --id, --source, --run, --machine, --model, --onnxruntime, --before or "
            "--held-back. For all of them, pass --source '*'."
        )
    require_pipeline_extra()
    from onnx_eta.collection.store.inventory import inventory, summarise
    from onnx_eta.collection.store.retirements import is_held_back
    from onnx_eta.collection.store.run_store import RunStore

    store = RunStore(Home.current())
    selected = select(inventory(store), selection)
    if selected.empty:
        raise InputError("No stored run meets these conditions. `onnx-eta runs` lists what is stored.")
    is_out = selected["reason"].notna()
    changed = selected[~is_out | is_held_back(selected["reason"]) if reason else is_out]
    if reason and not dry_run:
        store.retirements.retire(changed["id"], reason)
    elif not dry_run:
        store.retirements.restore(changed["id"])
    if not dry_run:
        AnchorStore(Home.current()).mark(changed["id"], retired=bool(reason))
    return summarise(changed.assign(reason=reason), store.location, each=each)
