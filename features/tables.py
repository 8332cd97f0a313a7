"""The graph, hardware and training tables, from the rows and graphs of the run store."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from onnx_eta.features.columns import GRAPH_COLUMNS, HARDWARE_COLUMNS, TARGETS
from onnx_eta.features.model_names import base_model_of, stem_of

# The paper's rule: such a spread means that the host was disturbed, not that the model varies.
NOISY_SPREAD = 0.1


def is_steady(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["stddev_ms"] / rows["average_ms"] < NOISY_SPREAD


def linked_groups(names: "pd.Series[str]", *links: "pd.Series[str]") -> "pd.Series[str]":
    """Group the rows that share a name or a link, however indirectly, under the group's first name."""
    name_ids, distinct_names = pd.factorize(names, sort=True)
    link_ids = pd.factorize(pd.concat(links))[0] + len(distinct_names)
    edges = coo_array(
        (np.ones(len(link_ids)), (np.tile(name_ids, len(links)), link_ids)), (link_ids.max() + 1,) * 2
    )
    groups = connected_components(edges, directed=False)[1][name_ids]
    return pd.Series(distinct_names[pd.Series(name_ids).groupby(groups).transform("min")], names.index)


def graph_table(rows: pd.DataFrame, graphs: pd.DataFrame) -> pd.DataFrame:
    """One row per model. Models that share a name stem or any feature vector are one architecture."""
    files = rows.loc[is_steady(rows), ["model", "graph", "file_graph"]].drop_duplicates()
    models = files.assign(
        model=base_model_of(files["model"]),
        architecture=linked_groups(stem_of(files["model"]), files["graph"], files["file_graph"]),
    )
    models = models[["model", "architecture", "graph"]].drop_duplicates().sort_values(["model", "graph"])
    return models.join(graphs[GRAPH_COLUMNS], on="graph").reset_index(drop=True)


def hardware_table(rows: pd.DataFrame) -> pd.DataFrame:
    """One row per machine and thread count."""
    machines = rows.loc[is_steady(rows), HARDWARE_COLUMNS].drop_duplicates()
    return machines.sort_values(["cpu_provider", "l2_cache_kb", "num_cores", "memory_mb"], ignore_index=True)


def training_table(rows: pd.DataFrame, graphs: pd.DataFrame, hardware: pd.DataFrame) -> pd.DataFrame:
    """One row per steady run, in an order that does not depend on the order of the imports."""
    runs = rows.loc[is_steady(rows), ["run", "model", "variant", "graph", *HARDWARE_COLUMNS, *TARGETS]]
    runs = runs.assign(model=base_model_of(runs["model"])).sort_values(list(runs.columns))
    table = runs.merge(hardware, on=HARDWARE_COLUMNS).merge(graphs, on=["model", "graph"])
    return table[["run", "model", "architecture", "variant", *GRAPH_COLUMNS, *HARDWARE_COLUMNS, *TARGETS]]
