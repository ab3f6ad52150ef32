"""Projects with their own build: all that is decided without running one."""

import io
import shutil
import struct
import tarfile
from pathlib import Path

import pytest
from packaging.tags import parse_tag
from packaging.version import Version

from jaxwright import api
from jaxwright.cli import main
from jaxwright.downloads import conda
from jaxwright.downloads.conda_locks import CondaLock, CondaPackage
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host import pythons
from jaxwright.kernels.project import failures, nvcc
from jaxwright.wheel import jax_requirements, machine_paths, metadata, tags
from jaxwright.wheel.archive import Member
from jaxwright.wheel.contents import Contents
from tiny_projects import handler, pyproject, with_setuptools, write

NEEDS_JAX = "dependencies = ['jax>=0.6.0']"


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", with_setuptools())


@pytest.fixture
def solved(monkeypatch):
    """The specs that conda-forge was asked to solve."""
    asked = []

    def solve(context, lock):
        asked.append(lock.specs)
        package = CondaPackage(f"some-{len(asked)}-0.conda", "0" * 64, "linux-64", 1)
        return CondaLock(lock.name, lock.version, lock.specs, (package,))

    monkeypatch.setattr(conda, "solve", solve)
    return asked


@pytest.fixture
def build_of(plan, project):
    return lambda *flags: next(iter(plan("kernels", project, *flags).builds.values()))


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (["jax>=0.5", "jaxlib >= 0.5"], ["jax>=0.8.0", "jaxlib>=0.8.0"], True),
        (["JAX[cuda12]<1,>0.4"], ["JAX[cuda12]<1,>=0.8.0", "jaxlib>=0.8.0"], True),
        (["jax>=0.9", "jaxtyping"], ["jax>=0.9", "jaxtyping", "jaxlib>=0.8.0"], False),
        (['jax; extra == "jax"'], ['jax>=0.8.0; extra == "jax"'], True),
        (["numpy"], ["numpy", "jax>=0.8.0", "jaxlib>=0.8.0"], True),
    ],
)
def test_requirements_are_raised_and_never_lowered(before, after, said):
    core = metadata.with_requirements("Name: x\n\nRequires-Dist: jax, in the readme\n", before)
    raised, weaker = jax_requirements.raised(core, Version("0.8.0"))
    assert metadata.read(raised)["requires_dist"] == after
    assert raised.endswith("\n\nRequires-Dist: jax, in the readme\n")
    assert bool(weaker) == said


@pytest.mark.parametrize("requirement", ["jax<0.7", "jaxlib==0.6.0", "jax~=0.6.1"])
def test_a_requirement_that_cannot_be_met_is_an_error(requirement):
    with pytest.raises(JaxwrightError, match=r"handlers need jaxlib 0\.8\.0"):
        jax_requirements.raised(f"Name: x\nRequires-Dist: {requirement}\n", Version("0.8.0"))


@pytest.mark.parametrize(
    ("given", "always", "expected"),
    [
        ("-c a.cu", False, "OURS -c a.cu"),
        ("-arch=native -c a.cu", False, "OURS -c a.cu"),
        ("-arch sm_80 -c a.cu", False, "-arch sm_80 -c a.cu"),
        ("-gencode arch=compute_70,code=sm_70 --gpu-architecture=all -c", True, "OURS -c"),
        ("-ptx -arch=sm_80 a.cu", True, "-ptx -arch=sm_80 a.cu"),
    ],
)
def test_nvcc_gets_the_architectures(given, always, expected):
    assert nvcc.with_architectures(given.split(), ["OURS"], always=always) == expected.split()


@pytest.mark.parametrize(
    ("first", "hint"),
    [
        ("a.cc:3:1: error: oops\n    3 | oops", None),
        ("a.cu(4): error: identifier is undefined", None),
        ("a.cc:1:10: fatal error: fftw3.h: No such file or directory", "--conda_packages"),
        ("CMake Error at CMakeLists.txt:4 (find_package):\n  Could NOT find X", "--conda_packages"),
        ("meson.build:5:0: ERROR: Dependency x not found", "--conda_packages"),
        ("CMake Error at x.cmake:1 (message):\n  Failed to clone repository", "downloads"),
        ("RuntimeError: no luck", None),
    ],
)
def test_the_first_real_error_is_shown(first, hint):
    before = ["g++ -Werror -c error.cc", "a.cc:1:1: warning: error: no", "-- Test HAVE_X - Failed"]
    after = ["[2/9] Building", "error: command 'g++' failed with exit code 1"]
    found = failures.first_error([*before, *first.splitlines(), *after])
    assert found == first
    assert hint in failures.hint_for(found) if hint else not failures.hint_for(found)


def test_a_projects_own_headers_are_noticed(build_of, project):
    assert build_of().source.own_ffi_api is None
    write(project, {"vendor/xla/ffi/api/c_api.h": "#define XLA_FFI_API_MINOR 3\n"})
    assert build_of().source.own_ffi_api == 3


def test_cuda_is_supplied_where_there_are_cu_files(plan, project):
    made = plan("kernels", project, "--cuda_major_version=12,13", "--version=2")
    assert [list(one.toolchains) for one in made.builds.values()] == [["cxx", "ccache"]]
    assert [note.split()[0] for note in made.notes] == ["--version", "--cuda_major_version"]
    write(project, {"a.cu": ""})
    made = plan("kernels", project, "--cuda_major_version=12,13")
    assert [one.label for one in made.builds.values()] == ["cu12", "cu13"]
    (build,) = plan("kernels", project, "--noenable_cuda").builds.values()
    assert not build.cuda_major


def test_a_missing_python_and_packages_are_pinned_once(project, solved, monkeypatch, workspace):
    monkeypatch.setattr(pythons, "find", lambda *_: None)
    monkeypatch.setattr("jaxwright.kernels.project.kind.build", stop)
    keywords = {"python_version": "3.14t", "conda_packages": ["fftw>=3,<4,eigen"]}
    api.kernels(project, dry_run=True, **keywords)
    for _ in range(2):
        with pytest.raises(NotImplementedError):
            api.kernels(project, **keywords)
    assert solved == [("python=3.14", "python_abi 3.14.* *_cp314t"), ("eigen", "fftw>=3,<4")] * 2
    assert len([item for item in api.clean(all=True) if item.path.parent.name == "locks"]) == 2


def test_a_projects_own_settings_are_read_from_outside_it(project, solved, workspace):
    with (project / "pyproject.toml").open("a") as file:
        file.write("[tool.jaxwright]\nconda_packages = ['eigen']\nconda_lock = 'conda.lock'\n")
    api.kernels(project, dry_run=True)
    assert solved == [("eigen",)]
    assert not (project / "conda.lock").exists()


def stop(*_):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ({"pyproject.toml": "[build-system"}, [], "is not valid TOML"),
        ({"pyproject.toml": pyproject(more="dependencies = ['a b']")}, [], "is not valid"),
        ({"pyproject.toml": pyproject(more="requires-python = '<3'")}, [], "requires Python <3"),
        ({"a.cc": ""}, [], "name the wheel with --name"),
        (with_setuptools(), ["--test_command=a && b"], "not run by a shell"),
        (with_setuptools(), ["--test_command=a 'b"], "No closing quotation"),
        (with_setuptools(), ["--test_requires=pytest"], "which is not given"),
        (with_setuptools(), ["--conda_packages=other::fftw"], "is not like fftw"),
        (with_setuptools(), ["--sanitize=thread"], "takes address and undefined, not thread"),
        (with_setuptools(), ["--config_setting==1"], "takes KEY=VALUE"),
        ({"pyproject.toml": pyproject("jaxwright.backend", more="readme = 'no.md'")}, [], "no.md"),
        ({"pyproject.toml": pyproject("jaxwright.backend", more="nmae = 1")}, [], "nmae"),
    ],
)
def test_a_wrong_request_is_refused_at_once(files, flags, expected, tmp_path, capsys, workspace):
    assert main(["kernels", str(write(tmp_path / "p", files)), *flags]) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize("name", ["p/../../outside", "p/link", "setup.py", None])
def test_a_bad_sdist_is_refused(name, tmp_path):
    member = tarfile.TarInfo(name or "p/setup.py")
    if name == "p/link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(path := tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    if not name:
        path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(UsageError, match=r"(sound|not an) sdist"):
        api.kernels(path)


def test_a_dry_run_of_an_sdist_changes_nothing(project, tmp_path, capsys, workspace):
    sdist = shutil.make_archive(tmp_path / "tiny-1.0", "gztar", tmp_path, project.name)
    assert main(["kernels", sdist, "--dry_run", "--min_jaxlib=0.7.2"]) == 0
    output = capsys.readouterr().out
    assert "setuptools.build_meta builds a copy of its 4 files" in output
    assert "jaxlib: 0.7.2" in output
    assert not (tmp_path / "cache").exists()


def test_our_own_backend_makes_it_a_folder_of_kernels(plan, tmp_path):
    files = {"pyproject.toml": pyproject("jaxwright.backend", more=NEEDS_JAX), "a.cc": handler("A")}
    made = plan("kernels", write(tmp_path / "p", {**files, "tiny/__init__.py": ""}))
    assert made.version == Version("1.0")
    assert made.runs[0].workspace.targets
    assert [f.installed_path for f in made.folder.package] == ["tiny/__init__.py"]


@pytest.mark.parametrize(
    ("claimed", "file", "expected"),
    [
        ("py3-none-any", "a/lib.so", "py3-none-p"),
        ("py3-none-any", "a.cpython-314t-x86_64-linux-gnu.so", "cp314-cp314t-p"),
        ("cp310-abi3-any", "a.cpython-311-x86_64-linux-gnu.so", "cp311-cp311-p"),
    ],
)
def test_the_tag_follows_the_extension_modules(claimed, file, expected):
    assert tags.for_files(parse_tag(claimed), [file], "p") == parse_tag(expected)


def test_paths_are_blanked_only_where_that_is_safe():
    def fat(flags):
        entry = struct.pack("<H2xLQ12xL8xQ16x", 2, 64, 16, 90, flags) + b"/my/build/a.cu\0\0"
        return b"\x7fELF\x50\xed\x55\xba\x01\x00\x10\x00" + struct.pack("<Q", 80) + entry

    files = {"a.py": b"/my/build/x", "plain.so": fat(0x11), "zstd.so": fat(0x8011)}
    files |= {"data.gz": b"\0/my/build", "clean.py": b"/my"}
    members = {name: Member.from_bytes(name, content) for name, content in files.items()}
    blanked = machine_paths.blank(Contents(members, {}), [Path("/my/build")])
    assert (blanked.changed, blanked.left) == (["a.py", "plain.so"], ["zstd.so", "data.gz"])
    assert blanked.contents.payload["a.py"].read() == b"/nonexist/x"
