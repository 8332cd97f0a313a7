import pandas as pd
import pytest
from made_up_runs import flat_table

from onnx_eta import InputError
from onnx_eta.collection.importers.reading import read_runs

TABLE = flat_table()
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def read(folder, content):
    (folder / "runs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_runs(folder / "runs.csv")


SAVED_AS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs in UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "a byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "a title and empty rows": f"Model timings, March\n\n{HEADER}\n,,,\n{BODY}\n\n",
    "capitals and spaces": HEADER.upper().replace("_", " ") + "\n" + BODY.replace(",", ", "),
    "headers in words": CLEAN.replace("_ms", " (ms)").replace("ConvInteger", "Conv Integer"),
    "the published misspelling": CLEAN.replace("bandwidth", "bandwith"),
    "grouped digits": TABLE.assign(conv_flops=TABLE["conv_flops"].map("{:,}".format)).to_csv(index=False),
    "an index and other columns": TABLE.assign(note="a, b")[["note", *TABLE.columns[::-1]]].to_csv(),
    "a vendor in capitals": CLEAN.replace("amd", "AMD").replace("intel", "GenuineIntel"),
    "two files joined": CLEAN + HEADER,
    "separators after each row": HEADER + "\n" + BODY.replace("\n", ",,,\n"),
    "a thousand empty lines": HEADER + "\n" * 1000 + BODY + "\n" * 1000,
    "parquet": TABLE.to_parquet(),
    "parquet of texts": TABLE.astype(str).to_parquet(),
    "parquet of other types": TABLE.astype(
        {"model": "category", "run_id": int, "Relu": "uint8", "Conv": "Int64", "l1d_cache_kb": "float16"}
    ).to_parquet(),
    "parquet with an index and a list": TABLE.assign(shape=[[1, 3]] * 32).set_index("model").to_parquet(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean"), CLEAN).runs


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form, clean):
    saved = read(tmp_path, SAVED_AS[form]).runs
    assert list(clean.rows["average_ms"]) == list(TABLE["average_ms"])
    pd.testing.assert_frame_equal(saved.rows.drop(columns="source"), clean.rows.drop(columns="source"))
    pd.testing.assert_frame_equal(saved.graphs, clean.graphs)


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[3, column] = value
    return table.to_csv(index=False)


BAD = {
    "is empty": "",
    "no header": "just some text\n",
    "holds no usable run": HEADER,
    "has no column average_ms": TABLE.drop(columns="average_ms").to_csv(index=False),
    "two columns called Conv": TABLE.assign(conv=1).to_csv(),
    "row 5: conv_flops is '-1'": with_cell("conv_flops", -1),
    "row 5: average_ms is 'fast'": with_cell("average_ms", "fast"),
    "row 5: max_ms is 'e5'": with_cell("max_ms", "e5"),
    "row 5: Relu is empty": with_cell("Relu", ""),
    "row 5: movement_mb is 'inf'": with_cell("movement_mb", "inf"),
    "row 5: num_cores is '0'": with_cell("num_cores", 0),
    "row 5: num_cores is '1.5'": with_cell("num_cores", 1.5),
    "row 5: min_ms .* no more than average_ms": with_cell("min_ms", 1e6),
    "row 5: model is empty": with_cell("model", ""),
    "row 33: .* truncated": CLEAN[:-60],
    "more cells than the header": CLEAN.replace("amd", "amd,1", 1),
    "row 33 has zero bytes": CLEAN[:-4] + "\0" * 4,
    "row 5 has a quote that is never closed": "\n".join(
        line + {0: ",note", 4: ',"open'}.get(row, ",") for row, line in enumerate(CLEAN.splitlines())
    ),
    "row 4: Relu is empty": TABLE.assign(Relu=TABLE["Relu"].drop(3)).to_parquet(),
    "row 1: Conv is '-2'": TABLE.assign(Conv=-2).to_parquet(),
    "damaged Parquet": TABLE.to_parquet()[:2000],
    "decimals or thousands": TABLE.assign(**dict.fromkeys(TABLE.select_dtypes(float), "1,234")).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_tables_name_their_fault(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, BAD[message])


def test_a_float32_in_parquet_is_the_decimal_that_it_stands_for(tmp_path):
    table = TABLE.assign(memory_bandwidth_gbs=204.8, machine_type="mine")
    rows = read(tmp_path, table.astype({"memory_bandwidth_gbs": "float32"}).to_parquet()).runs.rows
    assert set(rows["memory_bandwidth_gbs"]) == {204.8}


def test_host_totals_are_replaced_only_for_the_published_machine_types(tmp_path):
    totals = TABLE[TABLE["run_id"] == "1"].assign(l2_cache_kb=196608, memory_bandwidth_gbs=717)
    for machine_type, expected in (("xeon_plat", {(2048, 358)}), ("mine", {(196608, 717)})):
        rows = read(tmp_path, totals.assign(machine_type=machine_type).to_csv()).runs.rows
        assert set(zip(rows["l2_cache_kb"], rows["memory_bandwidth_gbs"], strict=True)) == expected


def test_every_variant_is_described_by_its_basic_graph(tmp_path):
    table = flat_table(1)
    basic = table["conv_flops"][0]
    table.loc[table["model"].str.contains("_extended"), "conv_flops"] = 7
    runs = read(tmp_path, table.to_csv()).runs
    assert set(runs.graphs.loc[runs.rows["graph"], "conv_flops"]) == {basic}
    runs = read(tmp_path, table[table["model"].str.contains("_extended")].to_csv()).runs
    assert set(runs.graphs.loc[runs.rows["graph"], "conv_flops"]) == {7}


def test_one_name_at_two_sizes_keeps_both_graphs(tmp_path):
    table = pd.concat([flat_table(1), flat_table(1).assign(conv_flops=5)])
    runs = read(tmp_path, table.to_csv()).runs
    assert list(runs.graphs.loc[runs.rows["graph"], "conv_flops"]) == list(table["conv_flops"])


def test_repeated_measurements_are_duplicates_only_within_a_named_run(tmp_path):
    twice = pd.concat([TABLE, TABLE.assign(max_ms=TABLE["max_ms"] + 1)])
    assert read(tmp_path, twice.to_csv()).dropped == {"duplicates": len(TABLE)}
    assert read(tmp_path, twice.drop(columns="run_id").to_csv()).dropped == {}
