"""How much a worker slows another beside it, on each CPU."""

import pandas as pd
from sklearn.linear_model import QuantileRegressor


def fit_neighbours(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """A share of the time that any model loses, and more for each GB a second that it moves past its cache.

    A network has its time `alone` and `together`, and its `traffic_mb`. The fit is of the median: on a
    shared host, the long tail is other tenants' doing.
    """
    fitted = {}
    for cpu, rows in table.groupby("cpu"):
        traffic_gbs, lost = rows["traffic_mb"] / rows["alone"], rows["together"] / rows["alone"] - 1
        line = QuantileRegressor(alpha=0).fit(traffic_gbs.to_frame().to_numpy(), lost)
        rates = {"always": line.intercept_, "per_gbs": line.coef_[0]}
        fitted[str(cpu)] = {name: round(max(float(rate), 0.0), 4) for name, rate in rates.items()}
    return fitted
