"""One lock for the whole host, so that nothing else of ours runs while something is timed."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def host_to_ourselves() -> Iterator[None]:
    """Whoever holds it may take it again. It is outside the home, since homes share the cores."""
    lock = FileLock(Path(tempfile.gettempdir(), "onnx-eta-host.lock"), mode=0o666, is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another onnx-eta on this host to finish measuring or training")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
