"""What a predictor was trained on."""

import hashlib
from importlib.metadata import version

import pandas as pd

from onnx_eta.features.columns import CPU_COLUMNS
from onnx_eta.features.hardware import PUBLISHED_CPUS, PUBLISHED_CREDIT


def code_version() -> str:
    return version("onnx-eta")


def provenance(table: pd.DataFrame) -> dict[str, str | int]:
    """Our own digest: MLflow's reads only a table's first 10,000 rows."""
    digest = hashlib.sha256(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    cpus = set(table[CPU_COLUMNS].drop_duplicates().itertuples(index=False, name=None))
    published = {
        tuple(getattr(cpu.spec, column) for column in CPU_COLUMNS) for cpu in PUBLISHED_CPUS.values()
    }
    return {
        "data_digest": digest.hexdigest()[:16],
        "rows": len(table),
        "architectures": table["architecture"].nunique(),
        "code_version": code_version(),
        "credit": PUBLISHED_CREDIT if cpus & published else "",
    }
