"""How much a worker slows another beside it, on each CPU."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls


def fit_neighbours(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """A share of the time that any model loses, and more for each GB a second that it moves past its cache.

    A network has its median time `alone` and `together`, and its `traffic_mb`.
    """
    fitted = {}
    for cpu, rows in table.groupby("cpu"):
        terms = np.column_stack([np.ones(len(rows)), rows["traffic_mb"] / rows["alone"]])
        rates, _ = nnls(terms, (rows["together"] / rows["alone"]).to_numpy() - 1)
        fitted[str(cpu)] = dict(zip(["always", "per_gbs"], rates.round(4).tolist(), strict=True))
    return fitted
