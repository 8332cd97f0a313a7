"""Find imported runs whose times can't be right, by the roofline and by the predictor that answers now.

A single run proves nothing, so a series is judged: the runs of one source and name on one setting. Either
reference can clear a series, so a wrong champion does not condemn honest runs.
"""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import pandas as pd

from onnx_eta.collection.store.runs import Runs
from onnx_eta.columns import HARDWARE_COLUMNS, UNFAMILIARITY_FLAGS
from onnx_eta.features.catalog.rough_times import KNOWN_REACH, NEW_REACH, UNIT_REACH, is_counted, rough_ms
from onnx_eta.inference.sequences import counted

_MOST_GRAPHS = 128
_GRAPHS_FOR_A_FACTOR, _GRAPHS_FOR_AN_ORDER = 5, 10
_LEAST_CORRELATION = 0.5
# Among models of one size, the roofline's own errors decide the order. So it must miss by more than those.
_LEAST_SCATTER = math.log(1.8)


class TablePredictor(Protocol):
    """A predictor that answers the columns of a table, as the catalog's file does."""

    metadata: dict[str, Any]

    def run(self, columns: Mapping[str, npt.ArrayLike]) -> dict[str, npt.NDArray[Any]]: ...


def faults(runs: Runs, predictor: TablePredictor | None) -> "pd.Series[str]":
    """Return a sentence for each row that is in a faulty series."""
    rows = runs.rows[["source", "run", "graph", "variant", "average_ms", *HARDWARE_COLUMNS]]
    is_batch = rows.groupby(["source", "run"])["run"].transform("size") >= _GRAPHS_FOR_AN_ORDER
    rows = rows.assign(run=rows["run"].where(is_batch, ""))  # some tables name each row's run
    rows["series"] = rows.groupby(["source", "run", *HARDWARE_COLUMNS]).ngroup()
    sample = _sample(rows, runs.graphs)
    if sample.empty:
        return pd.Series(dtype=str)
    expected, is_known = _references(sample, predictor)
    misses = expected.rdiv(sample["average_ms"], axis=0).transform(np.log)
    # A product's weights are in no column, and reading them can take ten times as long as the arithmetic.
    is_convolutional = sample["conv_flops"] > sample["matmul_flops"]
    causes = [
        _disordered(sample, expected, misses),
        _scaled(misses[is_known], sample["series"], KNOWN_REACH, _GRAPHS_FOR_A_FACTOR),
        _scaled(misses[is_convolutional], sample["series"], NEW_REACH, _GRAPHS_FOR_A_FACTOR),
        _scaled(misses, sample["series"], UNIT_REACH, 1),
    ]
    found = {series: cause for each in reversed(causes) for series, cause in each.items()}
    first = sample[sample["series"].isin(found)].drop_duplicates("series").to_dict("records")
    sentences = {row["series"]: f"{_name_of(row)} {found[row['series']]}." for row in first}
    return rows["series"].map(sentences).dropna().astype(str)


def _sample(rows: pd.DataFrame, graphs: pd.DataFrame) -> pd.DataFrame:
    """Draw from each series one run each of some graphs that the roofline can judge."""
    judged = graphs[is_counted(graphs)]
    drawn = rows.sample(frac=1, random_state=0).drop_duplicates(["series", "graph"])
    drawn = drawn.join(judged[[]], on="graph", how="inner").groupby("series").head(_MOST_GRAPHS)
    return drawn.join(judged, on="graph")


def _references(
    sample: pd.DataFrame, predictor: TablePredictor | None
) -> tuple[pd.DataFrame, "pd.Series[bool]"]:
    """Return a column of times for each reference, and the rows of which the predictor has no doubt."""
    expected = pd.DataFrame({"roofline": rough_ms(sample)})
    if predictor is None:
        return expected, pd.Series(False, sample.index)
    outputs = pd.DataFrame(predictor.run(dict(sample)), sample.index)
    is_known = ~outputs[UNFAMILIARITY_FLAGS].any(axis=1) & (not predictor.metadata["thin_calibration"])
    return expected.assign(predictor=outputs["average_ms"]), is_known


def _disordered(sample: pd.DataFrame, expected: pd.DataFrame, misses: pd.DataFrame) -> dict[Any, str]:
    found = {}
    counts = sample.groupby("series")["series"].transform("size")
    for series, times in sample[counts >= _GRAPHS_FOR_AN_ORDER].groupby("series")["average_ms"]:
        own = misses.loc[times.index]
        if (own - own.median()).abs().median().min() > _LEAST_SCATTER:
            ranks = expected.loc[times.index].rank().assign(measured=times.rank())
            correlation = ranks.corr()["measured"].drop("measured").fillna(0).max()
            if correlation < _LEAST_CORRELATION:
                found[series] = (
                    f"has times that do not follow its models' work (rank correlation {correlation:.2f}), "
                    "as if they were in the wrong rows"
                )
    return found


def _scaled(misses: pd.DataFrame, series: "pd.Series[int]", reach: float, fewest: int) -> dict[Any, str]:
    groups = misses.groupby(series.loc[misses.index])
    medians = groups.median()[groups.size() >= fewest]
    slower, faster = medians.min(axis=1), -medians.max(axis=1)
    return {
        name: f"is {math.exp(miss):,.1f} times as {way} as its models and machine suggest, "
        "as if its times were not in milliseconds or its machine were another"
        for way, each in (("slow", slower), ("fast", faster))
        for name, miss in each[each > math.log(reach)].items()
    }


def _name_of(row: dict[Any, Any]) -> str:
    source = f"Run {row['run']} of {row['source']}" if row["run"] else row["source"]
    return f"{source}, on {counted(int(row['num_cores']), 'thread')},"
