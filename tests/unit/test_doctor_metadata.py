"""The doctor's checks that start no process, on packages that are only laid out on disk."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fake_wheels import record_hash
from jaxwright.checks.doctor import cache, files, packages
from jaxwright.checks.doctor.context import DoctorContext
from jaxwright.checks.inspection.installation import Installation
from jaxwright.checks.report import Result
from jaxwright.host.context import Context

CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"
ON_DISK = (packages.versions, packages.cuda_majors, packages.requirements, files.recorded)


class Site:
    def __init__(self, root):
        self.root = root
        self.add("pip", "25")
        self.add("jax", "0.10.2", "jaxlib>=0.10.1,<=0.10.2", files={"jax/__init__.py": "#"})

    def add(self, name, version, *requirements, files={}, installer="pip"):  # noqa: B006
        info = self.root / f"{name.replace('-', '_')}-{version}.dist-info"
        headers = [f"Version: {version}", *(f"Requires-Dist: {r}" for r in requirements)]
        record = [f"{n},{record_hash(text.encode())},{len(text)}" for n, text in files.items()]
        records = {"METADATA": headers, "RECORD": [*record, "RECORD,,"], "INSTALLER": [installer]}
        written = {info / name: "\n".join(lines) for name, lines in records.items()}
        for path, text in (written | {self.root / n: text for n, text in files.items()}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return info

    def add_cuda(self, major, version):
        cudnn = f"nvidia-cudnn-cu{major}"
        self.add(f"jax-cuda{major}-pjrt", version)
        self.add(f"jax-cuda{major}-plugin", version, f'{cudnn}>=9.8; extra == "with-cuda"')
        self.add(cudnn, "9.9", files={CUDNN: "x" * major})

    def result(self, check, cache=""):
        installation = Installation(Path("py"), "3.12.1", [self.root])
        return Result.of(
            "", lambda: check(DoctorContext(Context(), installation, self.root, cache))
        )


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "my site")


@pytest.mark.parametrize("version", ["0.10.1", "0.10.2+jw12ab", "0.10.2.dev20260101"])
def test_suffixes_and_an_older_jaxlib_that_jax_accepts_are_sound(site, version):
    site.add("jaxlib", version)
    site.add_cuda(12, f"{version[:6]}+other")
    assert {site.result(check).status for check in (*ON_DISK, files.strays)} == {"pass"}


def test_the_package_that_downgraded_jax_is_named(site):
    site.add("jaxlib", "0.10.2")
    site.add_cuda(12, "0.11.2")
    site.add("trainer", "1", "jax<0.11")
    site.add("innocent", "1", "jax>=0.4", "jax<0.5; python_version < '3.9'", "jax<0.5; extra=='x'")
    result = site.result(packages.versions)
    assert result.detail.endswith("0.10.2\ntrainer 1 pins jax<0.11, and has to change too")
    assert result.fix == "py -m pip install jax-cuda12-pjrt==0.10.2 jax-cuda12-plugin==0.10.2"


def test_a_wrong_jaxlib_moves_to_the_release_of_the_cuda_wheels(site):
    site.add("jaxlib", "0.6.0")
    assert site.result(packages.versions).fix == "py -m pip install 'jaxlib<=0.10.2,>=0.10.1'"
    site.add_cuda(12, "0.10.2")
    assert site.result(packages.versions).fix == "py -m pip install jaxlib==0.10.2"


def test_a_jax_from_before_cuda_13_has_to_rise(site):
    shutil.rmtree(site.root / "jax-0.10.2.dist-info")
    site.add("jax", "0.6.0", "jaxlib==0.6.0")
    site.add("jaxlib", "0.6.0")
    site.add_cuda(13, "0.10.2")
    assert site.result(packages.versions).fix == "py -m pip install 'jax[cuda13-local]==0.10.2'"


def test_two_records_of_one_package(site):
    stale = site.add("jaxlib", "0.9.0")
    site.add("jaxlib", "0.10.2")
    assert shlex.split(site.result(packages.versions).fix)[:3] == ["rm", "-r", str(stale)]


@pytest.mark.parametrize(
    ("needed", "kept", "removed"), [("", 13, 12), ("nvidia-cudnn-cu12", 12, 13)]
)
def test_removing_a_cuda_major_restores_the_files_that_both_had(site, needed, kept, removed):
    site.add("jaxlib", "0.10.2")
    site.add_cuda(12, "0.10.2")
    site.add_cuda(13, "0.10.2")
    site.add("torch", "2", needed)
    assert site.result(packages.cuda_majors).fix == (
        f"py -m pip uninstall -y jax-cuda{removed}-pjrt jax-cuda{removed}-plugin "
        f"nvidia-cudnn-cu{removed} && "
        f"py -m pip install --force-reinstall --no-deps nvidia-cudnn-cu{kept}==9.9"
    )
    assert "nvidia-cudnn-cu13 9.9 also installs" in site.result(files.recorded).detail


def test_a_plugin_that_wants_another_jax_and_a_missing_requirement(site):
    site.add("jaxlib", "0.10.2", "scipy>=1.13")
    site.add("metal", "1", "jax<0.5", files={"jax_plugins/metal.py": ""})
    assert site.result(packages.requirements).detail.splitlines() == [
        "jaxlib 0.10.2 needs scipy>=1.13, which is not installed",
        "metal 1 needs jax<0.5, but jax 0.10.2 is installed",
    ]


@pytest.mark.parametrize(("installer", "status"), [("pip", "fail"), ("conda", "pass")])
def test_conda_patches_files_after_record_is_written(site, installer, status):
    site.add("jaxlib", "0.10.2", files={"jaxlib/a.so": "one"}, installer=installer)
    (site.root / "jaxlib/a.so").write_text("two")
    assert site.result(files.recorded).status == status
    (site.root / "jaxlib/a.so").unlink()
    assert "a.so is missing" in site.result(files.recorded).detail


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.sampled_from(
        ["METADATA", "RECORD", "entry_points.txt", "jaxwright.json", "direct_url.json"]
    ),
    st.one_of(
        st.binary(),
        st.text('[]{}\n,=:."1/ ').map(str.encode),
        st.sampled_from([b"[jax_plugins]\n?", b'{"compiled": 1}', b"Version: ?", b"..,sha256=,1"]),
    ),
)
def test_damaged_metadata_gives_a_result(site, name, content):
    info = site.add("jaxlib", "0.10.2", files={"jaxlib/__init__.py": ""})
    (info / name).write_bytes(content)
    (site.root / "jaxlib/__init__.py").write_text("changed")
    assert all(site.result(check).detail for check in (*ON_DISK, files.strays))


KEYS = st.sampled_from(["library", "platform", "handlers", "architectures", "compiled", "path"])
JSON = st.recursive(st.none() | st.just("a"), lambda v: st.lists(v) | st.dictionaries(KEYS, v))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(JSON, JSON)
def test_json_of_the_wrong_shape_is_passed_over(site, described, built):
    names = ("jax_plugins/a/plugin.json", "jax_plugins/a/cpu/targets.json")
    info = site.add("a", "1", files=dict.fromkeys(names, json.dumps(described)))
    (info / "jaxwright.json").write_text(json.dumps(built))
    installation = Installation(Path("py"), "3.12.1", [site.root])
    assert [plugin.module for plugin in installation.named_plugins] == ["jax_plugins.a"]
    assert not installation.has_our_kernel("cpu")
    assert not installation.packages["a"].built_plugin_modules


def test_a_cache_folder_that_cannot_be_written(site, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert "file is not a folder" in site.result(cache.folder, f"{tmp_path}/file/cache").detail
    assert site.result(cache.folder, f"{tmp_path}/new/cache").status == "pass"
    assert site.result(cache.folder, "gs://bucket").status == "skip"
    if os.getuid() == 0:  # Who may write anywhere.
        monkeypatch.setattr(os, "access", lambda path, _: path.stat().st_mode & 0o200)
    (tmp_path / "locked").mkdir(0o555)
    assert site.result(cache.folder, f"{tmp_path}/locked").fix == f"chmod u+rwx {tmp_path}/locked"


@pytest.mark.parametrize(
    ("parent_mode", "mode", "exposed"),
    [(0o755, 0o777, "a/b"), (0o777, 0o755, "a"), (0o1777, 0o755, None), (0o755, 0o775, None)],
)
def test_a_cache_folder_that_everyone_can_write(site, tmp_path, parent_mode, mode, exposed):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a").chmod(parent_mode)
    (tmp_path / "a/b").chmod(mode)
    result = site.result(cache.folder, f"{tmp_path}/a/b")
    assert result.fix == (f"chmod o-w {tmp_path / exposed}" if exposed else "")
