"""Requests as MLflow's server parses them. tests/onnx_eta/test_servers.py sends them over HTTP."""

import json
import math

import pandas as pd
import pytest
from made_up_runs import flat_table
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from onnx_eta.features.columns import NUMERIC_INPUTS
from onnx_eta.registry import requests
from onnx_eta.registry.exported import Batch

WHOLE = json.loads(flat_table(1)[NUMERIC_INPUTS].iloc[0].to_json()) | {
    "cpu_provider": "amd",
    "variant": "basic",
}
ROW = {name: value for name, value in WHOLE.items() if value or name.islower()}


@pytest.fixture(params=["serve", "plain MLflow"])
def checked(request, monkeypatch):
    monkeypatch.setattr(
        scoring_server, "dataframe_from_parsed_json", scoring_server.dataframe_from_parsed_json
    )
    if request.param == "serve":
        requests.receive_records_as_sent()
    return lambda **body: requests.checked_rows(scoring_server.infer_and_parse_data(body))


def test_every_form_of_request_gives_the_same_rows(checked):
    table = pd.DataFrame([ROW, ROW])
    for body in (
        {"dataframe_records": [ROW | {"cpu_provider": "AuthenticAMD", "comment": "x"}, WHOLE]},
        {"dataframe_split": table.to_dict("split")},
        {"inputs": table.to_dict("list")},
        {"inputs": [ROW, ROW]},
        {"instances": [ROW, ROW]},
    ):
        for got, expected in zip(checked(**body), Batch.of([WHOLE, WHOLE]), strict=True):
            assert got.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{name: ROW[name] for name in ROW if name != "memory_mb"}], "lacks memory_mb"),
        ([ROW, ROW | {"conv_flops": math.nan}], "Row 1: conv_flops is NaN"),
        ([ROW | {"Conv": math.nan}], "Conv is NaN"),
        ([ROW | {"Conv": None}], "Conv is null"),
        ([ROW | {"movement_mb": -1}], "movement_mb is -1"),
        ([ROW | {"num_cores": 0}], "num_cores is 0. Give a number above zero"),
        ([ROW | {"Relu": math.inf}], "Relu is Infinity"),
        ([ROW | {"Relu": "many"}], 'Relu is "many"'),
        ([ROW | {"Relu": [1, 2]}], r"Relu is \[1, 2\]"),
        ([ROW | {"cpu_provider": 7}], "cpu_provider is 7"),
        ([ROW | {"variant": "x"}], "variant 'x' does not exist"),
        ([ROW] * 4, "from 1 to 3 rows, and this one has 4"),
        ([], "this one has 0"),
        ([1], "not a table|lacks"),
    ],
)
def test_a_bad_request_is_a_400_with_its_cause(checked, rows, cause, monkeypatch):
    monkeypatch.setattr(requests, "MOST_ROWS", 3)
    with pytest.raises(MlflowException, match=cause) as caught:
        checked(dataframe_records=rows)
    assert caught.value.get_http_status_code() == 400
