"""A path for each model that is only read, wherever it is."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from onnx_eta.arguments import HUB_FOLDER, Model, is_on_the_hub, model_files, several, shown_name
from onnx_eta.errors import InputError, MissingExtraError


@contextmanager
def located(models: Model | Iterable[Model]) -> Iterator[list[Path]]:
    """As `model_files`, and one on the Hub has a copy without weights meanwhile."""
    with ExitStack() as folders:
        local = [_fetched(each, folders) if is_on_the_hub(each) else each for each in several(models)]
        with model_files(local) as paths:
            yield paths


def _fetched(address: str, folders: ExitStack) -> Path:
    if not find_spec("huggingface_hub"):
        raise MissingExtraError("huggingface_hub", extra="hub")
    from onnx_eta.features.sources.hub import fetch

    try:
        return fetch(address, Path(folders.enter_context(tempfile.TemporaryDirectory(prefix=HUB_FOLDER))))
    except InputError as error:
        raise InputError(shown_name(str(error))) from None
