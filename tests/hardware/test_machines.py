import json
from dataclasses import replace

import psutil
import pytest
from graphs import RESNET
from made_up_profiles import PROBED

from onnx_eta import InputError, export_model, predict
from onnx_eta.hardware.local_machine import describe_system
from onnx_eta.hardware.machines import Machine, find_machine
from onnx_eta.hardware.profile_files import read_profile, write_profile
from onnx_eta.hardware.profile_store import ProfileStore
from onnx_eta.hardware.quotas import free_memory_mb, usable_cores, usable_memory_mb
from onnx_eta.hardware.spec_sheets import PUBLISHED_CPUS, published_cpu


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def make_system(root, model_name):
    files = {
        "proc/cpuinfo": f"vendor_id\t: GenuineIntel\nmodel name\t: {model_name}\ncpu MHz\t\t: 3712.4\n"
        "power management:\nbogomips\t: 5800.02\nflags\t\t: fpu avx2 fma hypervisor"
    }
    caches = [("1", "Data", "48K"), ("1", "Instruction", "32K"), ("2", "Unified", "1280K")]
    for index, entries in enumerate(caches):
        folder = f"sys/devices/system/cpu/cpu0/cache/index{index}"
        files |= {
            f"{folder}/{name}": text for name, text in zip(("level", "type", "size"), entries, strict=True)
        }
    return write(root, files)


def test_a_new_cpu_is_read_from_the_system(tmp_path, home):
    profile = describe_system(make_system(tmp_path, "Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz"))
    spec = profile.spec
    assert (spec.cpu_provider, spec.l1d_cache_kb, spec.l2_cache_kb, spec.base_clock_mhz) == (
        "intel",
        48,
        1280,
        2900,
    )
    assert (profile.instruction_sets, profile.lacks) == (["avx2", "fma"], [])
    export_model(home.folder("champions") / home.champion.name)  # the starter has a warning of its own
    (found,) = predict(RESNET, machine=Machine.of(profile), method="catalog")
    assert any("was not measured" in each for each in found.warnings)


def test_a_published_cpu_is_recognised(tmp_path):
    machine = Machine.of(describe_system(make_system(tmp_path, "Intel(R) Xeon(R) CPU @ 2.80GHz")))
    assert (machine.spec.memory_bandwidth_gbs, machine.warnings) == (141, ())


def test_a_system_that_reports_nothing_says_what_stands_in(tmp_path):
    (lack,) = describe_system(tmp_path).lacks
    assert "l1d_cache_kb, l1i_cache_kb, l2_cache_kb, base_clock_mhz" in lack


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job",
            "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
            "sys/fs/cgroup/pod/cpu.max": "250000 100000",
            "sys/fs/cgroup/pod/job/memory.max": str(2**29),
            "sys/fs/cgroup/pod/memory.max": "max",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/1\n1:cpu,cpuacct:/docker/1",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": str(2**29),
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_quota_bounds_cores_and_memory(tmp_path, monkeypatch, files):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    assert usable_cores(tmp_path) == 16
    assert (usable_cores(write(tmp_path, files)), usable_memory_mb(tmp_path)) == (3, 512)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "total"),
    [
        ("0::/pod/job", "sys/fs/cgroup", "memory.max", "memory.current", ""),
        (
            "4:memory:/pod/job",
            "sys/fs/cgroup/memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_",
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_free_memory_is_what_the_fullest_container_has_left(
    tmp_path, membership, folder, limit, usage, total
):
    def free_after(group, limit_mb, used_mb, cached_mb):
        half = cached_mb * 2**19
        statistics = f"{total}shmem 4096\n{total}inactive_file {half}\n{total}active_file {half}"
        files = {limit: str(limit_mb * 2**20), usage: str(used_mb * 2**20), "memory.stat": statistics}
        write(tmp_path / folder / group, files)
        return free_memory_mb(write(tmp_path, {"proc/self/cgroup": membership}))

    assert free_after("pod/job", 200, 150, 0) == 50
    assert free_after("pod/job", 200, 150, 30) == 80  # cached files make way
    assert free_after("pod", 900, 890, 0) == 10
    assert free_after("pod", 900, 901, 0) == 0


@pytest.mark.parametrize("name", ["epyc", "EPYC", "epyc-7b13", "AMD EPYC 7B13"])
def test_machine_names_as_people_type_them(name):
    assert published_cpu(name).name == "epyc"


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_spec_sheet_takes_only_positive_numbers(value):
    with pytest.raises(InputError, match="l2_cache_kb"):
        replace(PUBLISHED_CPUS["epyc"].spec, l2_cache_kb=value)


@pytest.mark.parametrize(("threads", "each"), [(1, 20), (2, 14.142), (4, 10), (8, 5)])
def test_a_threads_share_of_a_rate(threads, each):
    assert Machine.of(PROBED).with_threads(threads).row()["triad_gbs"] == pytest.approx(each, rel=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_survives_its_file_in_any_encoding(tmp_path, encoding):
    write_profile(PROBED, tmp_path / "p.json")
    (tmp_path / "p.json").write_text((tmp_path / "p.json").read_text(), encoding, newline="\r\n")
    assert read_profile(tmp_path / "p.json") == PROBED


def test_a_profile_in_the_first_format_opens(tmp_path):
    write_profile(PROBED, tmp_path / "p.json")
    fields = json.loads((tmp_path / "p.json").read_text())
    del fields["price_per_hour"]
    (tmp_path / "p.json").write_text(json.dumps(fields | {"format_version": 1}))
    assert read_profile(tmp_path / "p.json") == PROBED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format_version=3), "newer onnx-eta"),
        (lambda fields: fields.update(kind="../up"), "kind can't be"),
        (lambda fields: fields.update(price_per_hour=-1), ">= 1.*price_per_hour"),
        (lambda fields: fields.update(predictor={"onnx": "AAAA", "sha256": "0"}), "match its checksum"),
        (lambda fields: fields.pop("spec"), "missing required field `spec`"),
        (lambda fields: fields["spec"].update(num_cores=1.5), "Expected `int`.*spec.num_cores"),
        (lambda fields: fields["probes"]["one_thread"].update(triad_gbs=0), ">= 1.*one_thread.triad_gbs"),
        (lambda fields: fields["probes"]["one_thread"].update(read_gbs=float("nan")), "> 0.*read_gbs"),
        (lambda fields: fields.update(lacks="none"), "Expected `array`.*lacks"),
        (lambda fields: fields.update(created=5), "is damaged"),
        (lambda fields: fields.update(created="2030-01-01T00:00:00"), "timezone.*created"),
    ],
)
def test_a_damaged_profile_is_refused_by_name(tmp_path, change, message):
    write_profile(PROBED, tmp_path / "p.json")
    fields = json.loads((tmp_path / "p.json").read_text())
    change(fields)
    (tmp_path / "p.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=f"p.json .*{message}"):
        read_profile(tmp_path / "p.json")


def test_a_whole_number_in_a_profile_stays_whole(tmp_path):
    """The run store's digest is of their text, so 32.0 for 32 would start a training."""
    profile = replace(PROBED, spec=replace(PROBED.spec, l1d_cache_kb=32, l1i_cache_kb=32.0))
    write_profile(profile, tmp_path / "p.json")
    assert repr(read_profile(tmp_path / "p.json").spec) == repr(profile.spec)


@pytest.mark.parametrize("name", ["../up", "local", "EPYC", "xeon-plat", "a b", "-x"])
def test_a_name_can_neither_leave_the_home_nor_hide_a_machine(home, name):
    with pytest.raises(InputError, match="Pass --name"):
        ProfileStore(home).add(replace(PROBED, name=name), None)


def test_an_added_profile_is_found_by_name_and_never_taken_for_this_machine(home):
    store = ProfileStore(home)
    store.add(replace(PROBED, kind=describe_system().kind), "Prod")
    assert find_machine("PROD", home).probes == PROBED.probes
    assert find_machine("local", home).probes is None
    with pytest.raises(InputError, match="Another machine is called 'Prod'"):
        store.add(PROBED, "prod")
    with pytest.raises(InputError, match=r"Choose from local, .*, Prod, or"):
        find_machine("staging", home)
