"""Like every test in this folder, these need only pytest, torch and NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from onnx_eta import kernels

ADDS = [kernels.vector_add, kernels.vector_add_c]
SUMS = {
    f"{name}{order}": lambda columns, values, name=name, order=order: getattr(kernels, name)(
        columns, values, *order
    )
    for name in kernels.__all__
    if name.startswith("vector_sum")
    for order in ([()] if "avx" in name else [(True,), (False,)])
}
each_sum = pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)


def whole_numbers(*shape):
    """Their sums are exact in any order, so one value too few or too many shows."""
    return np.random.default_rng(0).integers(1, 9, shape).astype("f")


def layouts():
    cube = whole_numbers(6, 10, 14)
    read_only = cube.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + cube.tobytes(), "f", offset=1)
    tensor = torch.tensor(cube)
    arrays = [cube, cube.T, cube[::-1], cube[:, ::3], cube[:0], np.array(3, "f"), read_only, unaligned]
    return [*arrays, tensor, tensor.permute(2, 0, 1), tensor[1:, :, 1::2], tensor[0, 0].expand(5, 14)]


@pytest.mark.parametrize("add", ADDS)
def test_add_gives_the_kind_and_shape_that_it_was_given(add):
    for values in [*layouts(), whole_numbers(300_001)]:
        result = add(values, values * 2)
        assert type(result) is type(values)
        np.testing.assert_array_equal(np.asarray(result), np.asarray(values) * 3, strict=True)


@pytest.mark.parametrize("add", ADDS)
def test_add_is_a_well_formed_operator(add):
    add(torch.ones(1), torch.ones(1))
    results = torch.library.opcheck(
        getattr(torch.ops.onnx_eta, add.__name__),
        (torch.rand(3, 5).T, torch.rand(5, 3)),
        test_utils=("test_schema", "test_faketensor"),
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("add", ADDS)
def test_add_does_not_broadcast_or_convert(add):
    with pytest.raises(ValueError, match="shapes differ"):
        add(torch.ones(2, 3), torch.ones(3))
    with pytest.raises(ValueError, match="shapes differ"):
        add(torch.ones(2, 3), torch.ones(3, 2))
    with pytest.raises(ValueError, match="not float32"):
        add(np.ones(3, "f"), np.ones(3))
    with pytest.raises(TypeError, match="are a list"):
        add([1.0], [1.0])


@each_sum
def test_any_layout_length_and_alignment_gives_the_exact_sum(total):
    values = whole_numbers(300_020)
    pieces = [values[start : start + n] for start in (0, 1, 7) for n in (*range(300), 16_385, 300_007)]
    for piece in [*layouts(), *pieces]:
        assert total(1, piece) == np.asarray(piece).sum(dtype=float)
    for columns in (7, 20, 2143, 300_020):
        assert total(columns, values) == values.sum(dtype=float)
    assert total(2**40, values[:0]) == 0


@each_sum
def test_a_long_sum_keeps_its_precision(total):
    values = np.full(2**24, 0.1, "f")
    assert total(16, values) == pytest.approx(values.sum(dtype=float), rel=1e-6)


@each_sum
@pytest.mark.parametrize(
    ("columns", "dtype", "message"),
    [(4, "f", "does not divide"), (0, "f", "n_columns is 0"), (-3, "f", "is -3"), (3, "i", "not float32")],
)
def test_a_sum_refuses_bad_input(total, columns, dtype, message):
    with pytest.raises(ValueError, match=message):
        total(columns, np.ones(6, dtype))


def test_the_copying_sum_takes_a_list():
    assert kernels.vector_sum(2, [1, 2, 3, 4.5], False) == 10.5
    assert kernels.vector_sum(2, [], True) == 0


@pytest.mark.parametrize(("capability", "most_bits"), [("default", 128), ("avx2", 256)])
def test_the_narrower_paths_agree_and_need_only_torch_and_numpy(capability, most_bits):
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "pandas", "platformdirs", "psutil", "typer"]))
import numpy as np, torch
from onnx_eta import kernels
values = np.arange(200_000, dtype="f") % 7
for n in (*range(200), 199_999):
    assert kernels.vector_sum_array_avx_parallel(1, values[1:][:n]) == values[1:][:n].sum(dtype=float)
assert min(kernels.multiply_add_rate("int8"), kernels.multiply_add_rate(), kernels.triad_bandwidth(4096)) > 0
print(torch.ops.onnx_eta.vector_bits())
"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) <= most_bits
