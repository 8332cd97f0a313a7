from dataclasses import replace

import pytest

from onnx_eta import InputError
from onnx_eta.features.hardware import PUBLISHED_CPUS, published_cpu
from onnx_eta.features.local_machine import local_spec


def make_system(root, model_name):
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text(
        f"vendor_id\t: GenuineIntel\nmodel name\t: {model_name}\ncpu MHz\t\t: 3712.4\nbogomips\t: 5800.02\n"
    )
    for index, entries in enumerate(
        [("1", "Data", "48K"), ("1", "Instruction", "32K"), ("2", "Unified", "1280K")]
    ):
        folder = root / f"sys/devices/system/cpu/cpu0/cache/index{index}"
        folder.mkdir(parents=True)
        for name, text in zip(("level", "type", "size"), entries, strict=True):
            (folder / name).write_text(text + "\n")
    (root / "sys/fs/cgroup").mkdir(parents=True)
    (root / "sys/fs/cgroup/cpu.max").write_text("50000 100000\n")
    return root


def test_a_new_cpu_is_read_from_the_system_within_its_quota(tmp_path):
    spec, warnings = local_spec(make_system(tmp_path, "Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz"))
    assert (spec.cpu_provider, spec.l1d_cache_kb, spec.l2_cache_kb) == ("intel", 48, 1280)
    assert (spec.base_clock_mhz, spec.num_cores) == (2900, 1)
    assert "was not measured" in warnings[0]


def test_a_published_cpu_is_recognised(tmp_path):
    spec, warnings = local_spec(make_system(tmp_path, "Intel(R) Xeon(R) CPU @ 2.80GHz"))
    assert (spec.memory_bandwidth_gbs, warnings) == (141, [])


def test_a_system_that_reports_nothing_asks_for_a_spec_sheet(tmp_path):
    with pytest.raises(InputError, match="spec-sheet flags"):
        local_spec(tmp_path)


@pytest.mark.parametrize("name", ["epyc", "EPYC", "epyc-7b13", "AMD EPYC 7B13"])
def test_machine_names_as_people_type_them(name):
    assert published_cpu(name).name == "epyc"


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_spec_sheet_takes_only_positive_numbers(value):
    with pytest.raises(InputError, match="l2_cache_kb"):
        replace(PUBLISHED_CPUS["epyc"].spec, l2_cache_kb=value)
