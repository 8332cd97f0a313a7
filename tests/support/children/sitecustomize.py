"""Python runs this at its start in each process that a test starts."""

import atexit
import gc
import math
import os
from contextlib import suppress

QUIET = "TEST_HOST_IS_QUIET"


def collect_garbage_seldom():
    """Do as the command line does. Python's default adds half to the time of importing the pipeline."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def fake_quiet_host(assign):
    """The clock of other programs stands still, and the jitter that they cause is passed over."""
    from onnx_eta.collection.timing.host import disturbances, stability

    assign(disturbances, "foreign_cpu_seconds", lambda: 0.0)
    assign(stability, "_UNSTABLE_BEYOND", math.inf)
    assign(stability, "_NOISY_AVERAGE", math.inf)


if __name__ == "sitecustomize":
    collect_garbage_seldom()
    if QUIET in os.environ:
        with suppress(ImportError):  # as in an environment that is still empty
            fake_quiet_host(setattr)
