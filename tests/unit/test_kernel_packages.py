"""Packages that our own backend builds: all that is decided without a compiler."""

import importlib.util
import json
import runpy
import shutil
import subprocess
import sys
import tarfile
import tomllib
import types
import zipfile

import pytest
from packaging.version import Version

from jaxwright import api, backend
from jaxwright.backend import carrying, editable
from jaxwright.checks.smoke.kernel_wheels import sanitizer_report
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile
from jaxwright.kernels.folder import KernelFolder
from jaxwright.kernels.folder_metadata import KernelProject
from jaxwright.kernels.pyproject import Pyproject
from jaxwright.pipeline import publish
from jaxwright.pipeline.built import BuiltWheel
from jaxwright.wheel.archive import Member
from jaxwright.wheel.info import WheelInfo
from jaxwright.wheel.standalone import Standalone
from manual import REPOSITORY
from tiny_projects import commit, git, handler, pyproject, write

pytestmark = pytest.mark.processes

NEEDS_JAX = "dependencies = ['jax>=0.6.0']"


def declaring(more=NEEDS_JAX):
    return {"pyproject.toml": pyproject("jaxwright.backend", ["jaxwright", "six"], more)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {**declaring(), "a.cc": handler("A", 1, '#include "a.h"'), "a.h": ""}
    monkeypatch.chdir(folder := write(tmp_path / "p", {**files, "tiny/__init__.py": ""}))
    return folder


def sdist_in(folder):
    with tarfile.open(folder / backend.build_sdist(str(folder))) as sdist:
        return {m.name.partition("/")[2]: sdist.extractfile(m).read() for m in sdist}


def own_files_of(sdist):
    return [name for name in sdist if not name.startswith(carrying.FOLDER)]


def test_the_sdist_has_the_sources_and_no_more(folder, tmp_path):
    write(folder, dict.fromkeys((".env", "a.cc.bak", "compile_commands.json", "test/a.py"), ""))
    expected = ["PKG-INFO", "a.cc", "a.h", "pyproject.toml", "test/a.py", "tiny/__init__.py"]
    assert own_files_of(sdist_in(tmp_path)) == expected
    write(folder, {"../outside.h": "", "b.cc": '#include "../outside.h"'})
    with pytest.raises(SystemExit, match=r"reads .*outside\.h, which an sdist"):
        sdist_in(tmp_path)


def test_nothing_that_git_ignores_is_shipped(folder, tmp_path):
    files = dict.fromkeys(("key.json", "tiny/key.json", "tiny/made.py", "tiny/table.json"), "")
    commit(write(folder, {**files, ".gitignore": "key.json\nmade.py\n"}))
    (folder / "tiny/link.txt").symlink_to("../key.json")
    write(folder, {"kernels.toml": "package_data = ['*.json']"})

    def shipped():
        kernels = KernelFolder.read(folder, distribution="tiny")
        names = [file.installed_path for file in kernels.package]
        assert [name for name in sdist_in(tmp_path) if name.startswith(("key", "tiny/"))] == names
        return names, kernels.warnings

    names, (warning,) = shipped()
    assert names == ["tiny/__init__.py", "tiny/table.json"]
    assert warning.startswith("Git ignores made.py in ")
    write(folder, {"kernels.toml": "package_data = ['made.py']"})
    assert shipped() == (["tiny/__init__.py", "tiny/made.py", "tiny/table.json"], ())

    write(folder, {".git/info/exclude": "b.h\n", "b.h": "", "a.h": '#include "b.h"'})
    with pytest.raises(SystemExit, match=r"reads .*b\.h, but Git ignores"):
        sdist_in(tmp_path)


def test_the_sdist_carries_a_backend_that_makes_the_same_sdist(folder, tmp_path):
    text = (
        (folder / "pyproject.toml").read_text().replace("version = '1.0'", "dynamic = ['version']")
    )
    commit(write(folder, {"pyproject.toml": text}), "v3.1")
    first = sdist_in(tmp_path)
    document = tomllib.loads(first["pyproject.toml"].decode())
    assert document["project"] == {"name": "tiny", "version": "3.1", "dependencies": ["jax>=0.6.0"]}
    system = document["build-system"]
    assert (system["requires"][0][:10], system["requires"][-1]) == ("auditwheel", "six")
    assert "jaxwright" not in "".join(system["requires"])
    assert b"Dynamic" not in first["PKG-INFO"]

    shutil.unpack_archive(tmp_path / "tiny-3.1.tar.gz", tmp_path / "stranger")
    code = f"import sys; sys.path[:0] = {system['backend-path']}; import jaxwright.backend as b"
    again = [sys.executable, "-Ic", f"{code}; b.build_sdist('..')"]
    subprocess.run(again, cwd=tmp_path / "stranger/tiny-3.1", check=True)
    paths = (tmp_path / parent / "tiny-3.1.tar.gz" for parent in (".", "stranger"))
    assert len({path.read_bytes() for path in paths}) == 1


def test_a_dynamic_version_follows_gits_tags(folder):
    text = (
        (folder / "pyproject.toml").read_text().replace("version = '1.0'", "dynamic = ['version']")
    )
    write(folder, {"pyproject.toml": text})

    def version(tag=None, **files):
        if files:
            commit(write(folder, files), tag)
        found = str(KernelProject.of(Pyproject.read(folder)).version)
        return found.replace(git(folder, "rev-parse", "--short=9", "HEAD").strip(), "X")

    with pytest.raises(UsageError, match="in no Git repository with a commit"):
        version()
    assert version(a="") == "0.1.dev1+gX"
    assert version("v1.2.0", b="") == "1.2.0"
    write(folder, {"b": "edited"})
    assert version() == "1.2.1.dev0+gX.edited"
    assert version("nightly", c="") == "1.2.1.dev1+gX"
    assert version("2.0rc1", d="") == "2.0rc1"
    assert version(e="") == "2.0rc2.dev1+gX"
    with pytest.raises(UsageError, match="the tag 3-final is not like"):
        version("3-final", f="")


@pytest.mark.parametrize(
    ("more", "flags", "expected"),
    [
        ("", [], 'write "jax>=0.6.0" and "jaxlib>=0.6.0"'),
        ("dependencies = ['jax', 'jaxlib>=0.6']", [], "allows a JAX older than 0.6.0"),
        ("optional-dependencies.x = ['jax>=0.6']", [], "allows a JAX older than 0.6.0"),
        (NEEDS_JAX, ["--min_jaxlib=0.10.2"], 'write "jax>=0.10.2"'),
        ("dynamic = ['dependencies']", [], "Set `dependencies`"),
    ],
)
def test_a_file_that_would_disagree_with_its_wheel_is_refused(plan, folder, more, flags, expected):
    with pytest.raises(UsageError, match=r"pyproject\.toml") as error:
        plan("kernels", write(folder, declaring(more)), *flags)
    assert expected in str(error.value)


@pytest.mark.parametrize(
    ("majors", "extras"), [("12", ["with-cuda"]), ("12,13", ["cuda12", "cuda13"])]
)
def test_the_advised_extras_for_nvidias_libraries_are_accepted(plan, folder, majors, extras):
    write(folder, {"b.cu": "", "kernels.toml": "nvidia_libraries = ['cublas', 'cublaslt', 'cuda']"})
    more = f"{NEEDS_JAX}\n[project.optional-dependencies]\n"
    for extra in extras:
        with pytest.raises(UsageError, match="need nvidia-cublas") as error:
            plan("kernels", write(folder, declaring(more)), f"--cuda_major_version={majors}")
        line = error.value.hint.partition("write: ")[2]
        assert line.startswith(f"{extra} = ")
        more += f"{line}\n"
    made = plan("kernels", write(folder, declaring(more)), f"--cuda_major_version={majors}")
    assert [run.extra for run in made.runs] == extras


def wheel_of(folder, label="", content=b""):
    folder.mkdir(exist_ok=True)
    payload = [Member.from_bytes(n, content) for n in ("tiny/a.py", "jax_plugins/tiny/__init__.py")]
    return Standalone("tiny", "", "linux_x86_64", "a", payload).write(
        folder, Version("1.0"), 0, label
    )


def test_a_wheel_of_our_backend_is_replaced_but_no_other(tmp_path):
    dist, new = tmp_path / "dist", wheel_of(tmp_path / "new", content=b"new")
    old = wheel_of(dist)
    for wheel in (new, wheel_of(tmp_path / "debug", "debug")):
        publish.publish(Context(), [BuiltWheel(HashedFile.of(wheel))], dist)
    assert old.read_bytes() == new.read_bytes()
    assert len([*dist.glob("*.whl")]) == 2
    old.write_text("Another tool's.")
    with pytest.raises(UsageError, match="was not put there by jaxwright"):
        publish.publish(Context(), [BuiltWheel(HashedFile.of(new))], dist)


@pytest.mark.parametrize("edit", ["a.cc", "a.h", "kernels.toml"])
def test_an_editable_install_refuses_old_kernels(folder, tmp_path, edit):
    kernels, built = KernelFolder.read(folder, distribution="tiny"), wheel_of(tmp_path / "built")
    path = editable.write(
        WheelInfo.of(built), kernels, editable.digests(kernels), ["a=b"], tmp_path
    )
    zipfile.ZipFile(path).extractall(site := tmp_path / "site")

    def error_of(module):
        code = f"import site; site.addsitedir({str(site)!r}); import {module}"
        return subprocess.run([sys.executable, "-Ic", code], capture_output=True, text=True).stderr

    write(folder, {"tiny/__init__.py": "edited = True"})
    assert error_of("tiny, jax_plugins.tiny") == ""
    write(folder, {edit: "\n"})
    for module in ("tiny", "jax_plugins.tiny"):
        assert f"ImportError: {folder / edit} has changed" in (error := error_of(module))
        assert error.endswith(f"run: pip install -e {folder} -Ca=b\n")
    assert error_of("json") == ""


@pytest.mark.parametrize(
    ("plugins", "expected"),
    [([], []), ([12], ["cuda12"]), ([13], ["cuda13"]), ([12, 13], ["cuda12"])],
)
def test_the_cuda_library_that_matches_jaxs_plugin_is_loaded(
    plugins, expected, tmp_path, monkeypatch
):
    listing = {"platform": "CUDA", "oldest_jaxlib": "0.6.0", "library": "k.so", "handlers": {}}
    files = {f"mine/cuda{major}/targets.json": json.dumps(listing) for major in (12, 13)}
    write(tmp_path, files | {f"jax_plugins/xla_cuda{major}/__init__.py": "" for major in plugins})
    start_up = shutil.copy(REPOSITORY / "jaxlib/kernels/__init__.py", tmp_path / "mine")
    ffi, loaded = types.ModuleType("jax.ffi"), []
    modules = {"jax": types.SimpleNamespace(ffi=ffi), "jax.ffi": ffi}
    modules["jaxlib.version"] = types.SimpleNamespace(__version__="0.12.1")
    modules["jax_plugins"] = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec("jax_plugins", None, is_package=True)
    )
    modules["jax_plugins"].__path__ = [str(tmp_path / "jax_plugins")]
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr("ctypes.CDLL", lambda path: loaded.append(path.split("/")[-2]))
    runpy.run_path(start_up)["initialize"]()
    assert loaded == expected


def test_a_sanitizers_report_is_cut_down_to_the_kernel():
    frames = "    #0 0x1 in Run /p/a.cc:14\n    #1 0x2 in xla::ffi::Handler<X>::Call()\n"
    output = (
        f"..==7==ERROR: AddressSanitizer: overflow\n{frames}\n0x3 is located 0 bytes after\nmore"
    )
    assert sanitizer_report(output).splitlines() == [
        "ERROR: AddressSanitizer: overflow",
        "    #0 0x1 in Run /p/a.cc:14",
        "0x3 is located 0 bytes after",
    ]
    assert sanitizer_report("ok\n..a.cc:3:1: runtime error: x") == "a.cc:3:1: runtime error: x"
    assert sanitizer_report("5 passed") == ""


@pytest.mark.parametrize("name", ["my ops", "3d", "json", "jax", "class"])
def test_init_refuses_a_folder_that_cannot_name_a_package(name, tmp_path):
    with pytest.raises(UsageError, match="named after its folder, but"):
        api.init("kernels", tmp_path / name)
    assert not (tmp_path / name).exists()


def test_init_writes_a_package_that_can_be_planned_and_overwrites_nothing(plan, tmp_path):
    api.init("kernels", folder := tmp_path / "My.Ops")
    made = plan("kernels", folder)
    assert [file.installed_path for file in made.folder.package] == ["my_ops/__init__.py"]
    assert (made.notes, made.warnings) == ((), ())
    document = Pyproject.read(folder).document
    assert document["build-system"]["requires"] == [f"jaxwright @ {REPOSITORY.as_uri()}"]
    with pytest.raises(UsageError, match="already, so nothing was written"):
        api.init("kernels", folder)
