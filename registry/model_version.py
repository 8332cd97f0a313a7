"""A registered predictor, as the Python API shows it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class ModelVersion:
    name: str
    version: int
    champion: bool
    created: datetime
    rows: int
    data_digest: str
    winners: dict[str, str]
    """The candidate that was chosen for each target."""
    metrics: dict[str, float]
    """On the validation rows, from the fit that had not seen them."""
