import json
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from fake_wheels import base_wheel, contents_of, info_of, layered
from jaxwright.errors import BadWheelError, UsageError
from jaxwright.host.files import sha256_of
from jaxwright.wheel import kernel_pack, metadata, overlay
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.provenance import CompiledLibrary

NAMES = ["jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin"]


def packed(folder, files):
    listed = []
    for number, (name, content) in enumerate(files.items()):
        (folder / str(number)).write_bytes(content)
        listed.append(overlay.OverlayFile(name, folder / str(number), executable=False))
    overlay.pack(listed, folder / "overlay.zip")
    return overlay.PackedOverlay.read(folder / "overlay.zip")


def test_the_base_survives(tmp_path):
    base = base_wheel(tmp_path)
    wheel = layered(base, tmp_path / "out", suffix="+a")
    with zipfile.ZipFile(base) as before, zipfile.ZipFile(wheel) as after:
        old, new = before.getinfo("jaxlib/native.so"), after.getinfo("jaxlib/native.so")
    assert (new.compress_size, new.external_attr) == (old.compress_size, old.external_attr)
    assert info_of(wheel, "licenses/LICENSE.txt") == "the base's licence"
    expected = info_of(base, "METADATA").replace("Version: 0.10.2\n", "Version: 0.10.2+a\n")
    assert info_of(wheel, "METADATA") == expected
    assert metadata.parse_entry_points(info_of(wheel, "entry_points.txt")) == {
        "console_scripts": {"Tool": "base:main"},
        "jax_plugins": {"ours": "ours"},
    }


def test_the_wheel_records_its_base_and_our_changes(tmp_path):
    base = base_wheel(tmp_path, "jax-cuda12-pjrt")
    package = "jax_plugins/xla_cuda12"
    assert json.loads(info_of(layered(base, tmp_path / "out"), "jaxwright.json")) == {
        "schema": 1,
        "base": {"name": "jax-cuda12-pjrt", "version": "0.10.2", "sha256": sha256_of(base)},
        "layer": [f"{package}/__init__.py", f"{package}/ours.py"],
        "entry_points": {"jax_plugins": {"ours": "ours"}},
        "compiled": [],
        "overlay": [],
        "renamed": {f"{package}/__init__.py": f"{package}/_upstream.py"},
        "stamped": [f"{package}/version.py"],
        "stripped": [],
    }


def test_the_stamped_version_is_whole_and_acceptable_to_jax(tmp_path):
    wheel = layered(base_wheel(tmp_path), tmp_path / "out")
    stamped = {}
    exec(contents_of(wheel)["jaxlib/version.py"], stamped)
    assert stamped["__version_info__"] == (0, 10, 2)
    assert stamped["__version__"] == wheel.name.split("-")[1] != "0.10.2"
    assert stamped["__version__"] in SpecifierSet(">=0.10.2,<=0.10.2")


def test_the_fingerprint_follows_contents_and_not_time(tmp_path):
    base = base_wheel(tmp_path)
    first = layered(base, tmp_path / "a")
    assert layered(base, tmp_path / "b", timestamp=1700000000).name == first.name
    assert layered(base, tmp_path / "c", {"jaxlib/ours.py": "x = 2\n"}).name != first.name


def test_our_label_replaces_that_of_the_base(tmp_path):
    wheel = layered(base_wheel(tmp_path, version="0.10.2.dev0+selfbuilt"), tmp_path / "out")
    assert wheel.name.startswith("jaxlib-0.10.2.dev0+jw")


@pytest.mark.parametrize(("suffix", "pin"), [(None, "0.10.2"), (".dev7+a", "0.10.2.dev7")])
def test_the_kernels_wheel_pins_pjrt_with_no_label(tmp_path, suffix, pin):
    base = base_wheel(tmp_path, "jax-cuda12-plugin", "0.10.2+theirs")
    wheel = layered(base, tmp_path / "out", suffix=suffix)
    assert f"jax-cuda12-pjrt=={pin}" in WheelInfo.of(wheel).requirements


@pytest.mark.parametrize("name", NAMES)
def test_layering_twice_equals_layering_once(tmp_path, name):
    base = base_wheel(tmp_path, name)
    package = WheelInfo.of(base).project.package
    earlier = layered(base, tmp_path / "a", {f"{package}/gone.py": ""}, suffix=".dev3+old")
    twice, once = layered(earlier, tmp_path / "b"), layered(base, tmp_path / "c")
    assert (twice.name, twice.read_bytes()) == (once.name, once.read_bytes())


def test_an_earlier_overlay_stays_and_stays_recorded(tmp_path):
    files = packed(tmp_path, {"jaxlib/__init__.py": b"mine"})
    once = layered(base_wheel(tmp_path), tmp_path / "a", overlay=files)
    assert layered(once, tmp_path / "b").read_bytes() == once.read_bytes()


def test_an_overlay_of_the_plugins_init_replaces_the_bases_and_not_ours(tmp_path):
    files = packed(tmp_path, {"jax_plugins/xla_cuda12/__init__.py": b"mine"})
    found = contents_of(layered(base_wheel(tmp_path, NAMES[1]), tmp_path / "out", overlay=files))
    assert found["jax_plugins/xla_cuda12/_upstream.py"] == b"mine"
    assert found["jax_plugins/xla_cuda12/__init__.py"] == b"# ours\n"


def test_an_overlay_keeps_a_file_executable(tmp_path):
    files = packed(tmp_path, {"jaxlib/native.so": b"mine"})
    wheel = layered(base_wheel(tmp_path), tmp_path / "out", overlay=files)
    assert WheelInfo.of(wheel).archive.members["jaxlib/native.so"].mode == 0o755


def test_an_overlay_file_cannot_take_a_folders_place(tmp_path):
    base = base_wheel(tmp_path, files={"jaxlib/cpu/a.py": ""})
    with pytest.raises(UsageError, match="jaxlib/cpu would be both a file and a folder"):
        layered(base, tmp_path / "out", overlay=packed(tmp_path, {"jaxlib/cpu": b""}))


def test_native_files_for_another_machine_or_cut_short_are_refused(tmp_path):
    elf = bytearray(Path(sys.executable).read_bytes())
    with pytest.raises(UsageError, match="damaged or truncated"):
        packed(tmp_path, {"jaxlib/a.so": bytes(elf[:200])})
    elf[18] = 183
    with pytest.raises(UsageError, match="built for Linux on aarch64"):
        packed(tmp_path, {"jaxlib/a.so": bytes(elf)})


@pytest.mark.parametrize(("needs", "tag"), [("2_17", "2_27"), ("2_34", "2_34")])
def test_the_platform_tag_rises_to_stay_true(tmp_path, needs, tag):
    library = CompiledLibrary("a.so", "cpu", [], [], [], False, f"manylinux_{needs}_x86_64")
    (binary := tmp_path / "a.so").write_bytes(b"code")
    kernel_pack.pack([binary], library, "{}", tmp_path / "pack")
    kernels = kernel_pack.PackedKernels.read(tmp_path / "pack", "jaxlib/kernels")
    wheel = layered(base_wheel(tmp_path), tmp_path / "out", kernels=[kernels])
    assert contents_of(wheel)["jaxlib/kernels/a.so"] == b"code"
    assert wheel.name.endswith(f"-cp311-cp311-manylinux_{tag}_x86_64.whl")
    assert f"Tag: cp311-cp311-manylinux_{tag}_x86_64" in info_of(wheel, "WHEEL")


def test_the_data_folder_follows_the_version(tmp_path):
    base = base_wheel(tmp_path, files={"jaxlib-0.10.2.data/scripts/tool": "x"})
    once = layered(base, tmp_path / "a", suffix="+a")
    assert "jaxlib-0.10.2+a.data/scripts/tool" in contents_of(once)
    assert layered(once, tmp_path / "b").read_bytes() == layered(base, tmp_path / "c").read_bytes()


@pytest.mark.parametrize(
    ("files", "message"),
    [({"jaxlib/ours.py": ""}, "has its own"), ({"jaxlib/version.py": ""}, "no _release_version")],
)
def test_a_base_that_we_cannot_layer_is_refused(tmp_path, files, message):
    with pytest.raises(BadWheelError, match=message):
        layered(base_wheel(tmp_path, files=files), tmp_path / "out")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("jax_cuda12_pjrt (>=1,<2)", "jax_cuda12_pjrt==3"),
        ('jax-cuda12-pjrt[a]==1; extra == "b"', 'jax-cuda12-pjrt[a]==3; extra == "b"'),
        ("jax-cuda12-pjrt-tools==1", "jax-cuda12-pjrt-tools==1"),
    ],
)
def test_repin(before, after):
    text = metadata.repin(f"Requires-Dist: {before}\r\n", "jax-cuda12-pjrt", "3")
    assert text == f"Requires-Dist: {after}\r\n"


WORDS = st.from_regex(r"[a-z][A-Za-z0-9_.:%]{0,8}", fullmatch=True)


@given(st.dictionaries(WORDS, st.dictionaries(WORDS, WORDS, min_size=1)))
def test_entry_points_round_trip(groups):
    assert metadata.parse_entry_points(metadata.format_entry_points(groups)) == groups
