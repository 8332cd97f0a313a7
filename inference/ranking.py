"""Share many files among the cores. Each process loads the predictors once for a call."""

import gc
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from onnx_eta.errors import InputError
from onnx_eta.features.graph.limits import OBJECTS_BETWEEN_COLLECTIONS
from onnx_eta.features.operators import custom
from onnx_eta.hardware.quotas import free_memory_mb, usable_cores

R = TypeVar("R")

_FILES_FOR_A_PROCESS = 20  # it takes about as long to start
_MB_FOR_A_PROCESS = 500
_LEAST_BATCH, _MOST_BATCHES = 2, 25  # for each process. A batch carries the whole call
_loaded: dict[str, Callable[[Path], Any]] = {}


def for_each_file(
    paths: Sequence[Path], here: Callable[[Path], R], load: Callable[[], Callable[[Path], R]]
) -> Iterator[R]:
    """In their order. In another process, `load` makes what `here` is in this one."""
    processes = min(
        len(paths) // _FILES_FOR_A_PROCESS, usable_cores(), int(free_memory_mb() / _MB_FOR_A_PROCESS)
    )
    if processes < 2 or custom.REGISTERED:
        yield from map(here, paths)
        return
    # Unlike the standard library's pools, joblib's neither forks nor runs the caller's script again.
    from joblib import Parallel, delayed

    call = (
        uuid.uuid4().hex,
        load,
        Path.cwd(),
        {k: v for k, v in os.environ.items() if k.startswith("ONNX_ETA_")},
    )
    size = max(_LEAST_BATCH, len(paths) // (_MOST_BATCHES * processes))
    batches = (paths[first : first + size] for first in range(0, len(paths), size))
    for results in Parallel(processes, backend="loky")(
        delayed(_in_a_worker)(*call, each) for each in batches
    ):
        if isinstance(results, InputError):
            raise results
        yield from results


def _in_a_worker(
    call: str,
    load: Callable[[], Callable[[Path], R]],
    folder: Path,
    settings: dict[str, str],
    paths: Sequence[Path],
) -> list[R] | InputError:
    if call not in _loaded:  # a worker outlives a call
        os.chdir(folder)
        for name in [each for each in os.environ if each.startswith("ONNX_ETA_")]:
            del os.environ[name]
        os.environ.update(settings)
        _loaded.clear()
        _loaded[call] = load()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return list(map(_loaded[call], paths))
    except InputError as error:
        return InputError(str(error))  # so that the first file's is raised, whichever fails first
