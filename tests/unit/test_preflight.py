"""Faults that are found before a compile, or explained after one."""

import json
import shutil
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.bazel import failures
from jaxwright.bazel.events import BuildEvents
from jaxwright.errors import JaxwrightError
from jaxwright.host.context import Context
from jaxwright.host.process import ProcessResult
from jaxwright.jax_wheels import checkout_build, preflight
from jaxwright.jax_wheels.checkout_build import CheckoutBuilder
from jaxwright.jax_wheels.checkout_plan import CheckoutBuild
from jaxwright.jax_wheels.resources import GB, Resources, file_system_of
from jaxwright.wheel import fatbin

pytestmark = pytest.mark.processes

LARGE = Resources(cpus=64, memory=256 * GB)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def source_build(*options, checkout=None):
    return CheckoutBuild(checkout, "CUDA", 12, (), options, ())


@pytest.fixture
def check(tmp_path, monkeypatch):
    def run(*options, machine=LARGE, free=500 * GB):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=free))
        options = [option.format(tmp_path) for option in options]
        preflight.check(Context(), source_build(*options), machine, tmp_path / "not" / "yet")

    write(
        tmp_path,
        {
            "gcc": "#!/bin/sh\necho gcc 12",
            "clang": "#!/bin/sh\necho clang version 18",
            "broken++": "#!/bin/sh\necho \"'optional' file not found\"; exit 1",
            "cuda13/bin/nvcc": "#!/bin/sh\necho Cuda compilation tools, release 13.0, V13.0.88",
            "cuda13/include/cuda.h": "",
            "cudnn8/include/cudnn.h": "",
            "cudnn8/include/cudnn_version.h": "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 9\n",
        },
    )
    return run


def compiler(cc, cxx):
    return [
        f"--repo_env=CC={cc}",
        f"--repo_env=CXX={cxx}",
        f"--action_env=CLANG_COMPILER_PATH={cc}",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (compiler("{}/missing", "{}/clang"), "not an executable file"),
        (compiler("{}/gcc", "{}/gcc"), "is not clang"),
        (compiler("{}/clang", "{}/broken++"), "'optional' file not found"),
        (["--override_repository=xla={}"], "not an XLA checkout"),
        (["--repo_env=HERMETIC_CUDA_VERSION=12.3"], "needs three parts"),
        (["--repo_env=LOCAL_CUDA_PATH={}"], "has no bin/nvcc"),
        (["--repo_env=LOCAL_CUDA_PATH={}/cuda13"], "the toolkit is CUDA 13"),
        (["--repo_env=LOCAL_CUDNN_PATH={}/cudnn8"], r"cuDNN 8\.9 is too old"),
        (
            [
                "--repo_env=HERMETIC_CUDA_VERSION=12.3.2",
                "--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_90,compute_120",
            ],
            r"CUDA 12\.3 cannot compile for sm_120",
        ),
    ],
)
def test_a_wrong_choice_stops_the_build_before_it_starts(check, options, message):
    with pytest.raises(JaxwrightError, match=message):
        check(*options)


def test_a_local_toolkit_needs_no_whole_version(check, tmp_path):
    (tmp_path / "cuda13/bin/nvcc").write_text("#!/bin/sh\necho release 12.9, V12.9.86")
    check("--repo_env=HERMETIC_CUDA_VERSION=12.9", "--repo_env=LOCAL_CUDA_PATH={}/cuda13")


def test_resources(check, capsys, monkeypatch):
    check(*compiler("{}/clang", "{}/clang"), "--repo_env=HERMETIC_CUDA_VERSION=12.9.1")
    assert capsys.readouterr().err == ""
    with pytest.raises(JaxwrightError, match=r"1\.0 GB is free"):
        check(free=GB)
    with pytest.raises(JaxwrightError, match=r"1\.0 GB of memory"):
        check(machine=Resources(4, GB))
    monkeypatch.setattr(preflight, "file_system_of", lambda _: "nfs4")
    check(machine=Resources(4, 4 * GB), free=10 * GB)
    assert capsys.readouterr().err.count("warning: ") == 3


def test_the_innermost_mount_counts(tmp_path):
    write(tmp_path, {"mounts": "/dev/a / ext4 rw 0 0\nhost:/h /my\\040home nfs4 rw 0 0\n"})
    assert file_system_of(tmp_path / "/my home/cache", tmp_path / "mounts") == "nfs4"
    assert file_system_of(tmp_path / "/my homework", tmp_path / "mounts") == "ext4"


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/memory.max": "1000000\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/cpu.max": "max 100000\n",
            "sys/fs/cgroup/job/step/cpu.max": "50000 100000\n",
        },
        {
            "proc/self/cgroup": "5:memory:/job\n4:cpu,cpuacct:/job\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_cgroup_limits_are_read(tmp_path, files):
    write(tmp_path, files)
    assert Resources.read(tmp_path) == Resources(cpus=1, memory=1_000_000)


@pytest.fixture
def rc_lines(tree, monkeypatch):
    monkeypatch.setattr(Resources, "read", lambda: Resources(64, 16 * GB))

    def lines(word, *options, remote=()):
        plan = tree.plan("--from_source=all", *(f"--bazel_options={o}" for o in options))
        builder = CheckoutBuilder(Context(), plan, plan.sets[0], remote)
        text = builder.rc_text()
        return [line for line in text.splitlines() if word in line]

    return lines


def test_jobs_fit_the_memory_unless_the_user_set_them(rc_lines, tree):
    assert rc_lines("--jobs") == ["build --jobs=7"]
    assert rc_lines("--jobs", "--jobs=50") == ["build --jobs=50"]
    tree.write(".bazelrc.user", "build -j 3")
    assert rc_lines("--jobs") == []


def test_a_checkouts_output_base_stays_where_it_is(rc_lines, tree, tmp_path):
    assert rc_lines("output_user_root") == []
    line = f"startup --output_user_root={tmp_path}/cache/bazel"
    tree.write(".jax_configure.bazelrc", line)  # As the first release wrote it.
    assert rc_lines("output_user_root") == [line]


def test_an_aspects_event_does_not_replace_its_targets_outputs():
    files = {"files": [{"uri": "file:///a.whl", "digest": "1"}]}
    group = {"name": "default", "fileSets": [{"id": "0"}]}
    events = [
        {"id": {"namedSet": {"id": "0"}}, "namedSetOfFiles": files},
        {
            "id": {"targetCompleted": {"label": "//a"}},
            "completed": {"success": 1, "outputGroup": [group]},
        },
        {"id": {"targetCompleted": {"label": "//a", "aspect": "x"}}, "completed": {"success": 1}},
    ]
    (output,) = BuildEvents.read([json.dumps(event) for event in events]).outputs["//a"]
    assert output.path.name == "a.whl"


def test_an_executor_overrides_jaxs_local_strategy(rc_lines):
    remote = ["--remote_executor=grpc://executor"]
    assert rc_lines("strategy", remote=remote) == ["build --spawn_strategy=remote,local"]


def test_action_keys_follow_a_local_compiler_and_a_native_cpu(rc_lines, tmp_path, monkeypatch):
    keys = set()
    for compiler, cpu in (("1", "a"), ("2", "a"), ("2", "b")):
        (tmp_path / "clang").write_text(compiler)
        monkeypatch.setattr(checkout_build, "cpu_features", cpu.upper)
        options = (f"--repo_env=CC={tmp_path}/clang", "--config=native_arch_posix")
        keys.update(rc_lines("--action_env=JAXWRIGHT_TOOLCHAIN", *options))
    assert len(keys) == 3
    assert rc_lines("JAXWRIGHT_TOOLCHAIN") == []


@pytest.mark.parametrize(
    ("status", "output", "message"),
    [
        (37, "Server terminated abruptly (error code: 14)", "lack of memory"),
        (33, "", "-Xmx8g"),
        (-9, "", "lack of memory"),
        (1, "ERROR: Error downloading [x]: PKIX path building failed", "trust store"),
        (1, "ERROR: The project you're trying to build requires Bazel 8.7.0", "not the one"),
        (
            1,
            "WARNING: Error downloading [mirror]\nERROR: the real one\nERROR: a later one",
            "real one",
        ),
        (1, "ERROR: Traceback (most recent call last):\nError in fail: no clang", "fail: no clang"),
    ],
)
def test_a_failure_is_explained(status, output, message):
    assert message in str(failures.explain(Context(), ProcessResult(status, output), []))


@given(st.binary(max_size=200))
def test_a_damaged_fat_binary_is_read_to_its_end(body):
    found = list(fatbin.architectures(b"\x50\xed\x55\xba\x01\x00\x10\x00" + b"\xff" * 8 + body))
    assert len(found) <= len(body) // 32
