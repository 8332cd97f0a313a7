"""A file's features are those that training saw."""

import json

import pytest
from command_line import in_process
from graphs import LIGHT
from light_models import PUBLISHED_NAMES

import onnx_eta
from onnx_eta.columns import GRAPH_COLUMNS, OPERATOR_COLUMNS
from onnx_eta.features.catalog import tables
from onnx_eta.features.catalog.schemas import GRAPH_SCHEMA, HARDWARE_SCHEMA, TRAINING_SCHEMA


@pytest.mark.parametrize(
    ("name", "conv_flops", "matmul_flops", "convolutions"),
    [
        ("resnet50", 8174272512, 4096000, 53),
        ("squeezenet", 698303872, 0, 26),
        ("shufflenet", 248241056, 1088000, 49),
        ("inception_v1", 2861064704, 2048000, 57),
        ("inception_v2", 4035655680, 2048000, 69),
        ("densenet121", 5668323328, 0, 121),
        ("vgg19", 39016857600, 247267328, 16),
        ("zfnet512", 2802022464, 161431552, 5),
        ("bvlc_alexnet", 1191876864, 117243904, 5),
    ],
)
def test_light_models_have_the_published_flops(name, conv_flops, matmul_flops, convolutions):
    found = onnx_eta.inspect(LIGHT / f"light_{name}.onnx")
    assert list(found.features) == GRAPH_COLUMNS
    assert (found.features["conv_flops"], found.features["matmul_flops"]) == (conv_flops, matmul_flops)
    assert found.features["Conv"] == convolutions
    assert found.macs == (conv_flops + matmul_flops) // 2
    assert found.warnings == []


@pytest.mark.parametrize(("name", "model"), PUBLISHED_NAMES.items())
def test_light_models_equal_their_published_rows(published, name, model):
    graph = published.rows.loc[published.rows["model"] == f"{model}_basic.onnx", "graph"].iloc[0]
    expected = published.graphs.loc[graph].to_dict()
    if name == "squeezenet":
        # Conversion to opset 21 put a Flatten and a Reshape, with a shape of four int64, around its Softmax.
        expected |= {
            "Flatten": 0,
            "Reshape": 0,
            "movement_mb": expected["movement_mb"] - (4 * 4000 + 32) / 2**20,
        }
    assert onnx_eta.inspect(LIGHT / f"light_{name}.onnx").features == expected


def test_the_tables_have_the_published_dimensions(published):
    graphs = GRAPH_SCHEMA(tables.graph_table(published.rows, published.graphs))
    hardware = HARDWARE_SCHEMA(tables.hardware_table(published.rows))
    training = TRAINING_SCHEMA(tables.training_table(published.rows, graphs, hardware))
    assert (len(OPERATOR_COLUMNS), len(GRAPH_COLUMNS)) == (127, 133)
    assert (len(graphs), graphs["architecture"].nunique(), hardware.shape) == (2256, 691, (16, 1 + 8 + 3))
    assert len(training) == 136_836
    # Its own `_extended` row has 2.36 G.
    assert set(training.loc[training["model"] == "resnet50-caffe2-v1-9", "conv_flops"]) == {8174272512}


@pytest.mark.slow
def test_graphs_that_trip_up_other_profilers(shared):
    for name, case in json.loads((shared / "graphs/expected.json").read_text()).items():
        printed = json.loads(in_process("inspect", shared / "graphs" / name, "--json", *case["args"]).stdout)
        for key in ("macs", "outputs", "unknown"):
            assert printed[key] == case[key], name
