"""`--install` and `--editable`, stopped at each file operation in turn."""

import contextlib
import itertools
import os
import py_compile
import shutil
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from fake_wheels import base_wheel
from jaxwright.host.console import Console
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.pipeline import editable, site_packages, tree, undo
from jaxwright.wheel.archive import Member
from jaxwright.wheel.info import WheelInfo

BUILDS = {
    "old": {"a.py": "old", "gone/deep/b.py": "", "swap": "file", "run.sh": ""},
    "new": {"a.py": "new", "added/c.py": "", "swap/d.py": "", "run.sh": ("", 0o100755)},
    "other": {"a.py": "3rd", "run.sh": ""},
}
_CHANGES = ("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir")
_hooks = []
sys.addaudithook(lambda event, arguments: _hooks and _hooks[0](event, arguments))


@contextlib.contextmanager
def stopped_at(number, how):
    """After a kill nothing more happens to any file. After Ctrl-C, clean-up code still runs."""
    count, stopped = itertools.count(), []

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        now = next(count) if writes or event in _CHANGES else -1
        if now == number or (now > number and how == "kill"):
            stopped.append(event)
            raise KeyboardInterrupt

    _hooks.append(hook)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield stopped
    finally:
        _hooks.clear()


def contents(root):
    """The state file has each file's inode, and so differs between equal folders."""
    return {
        path.relative_to(root).as_posix(): path.is_dir()
        or path.name == "state.json"
        or (path.read_bytes(), path.stat().st_mode)
        for path in root.rglob("*")
    }


@pytest.fixture
def deliver(tmp_path):
    context, root = Context(Console(quiet=True)), tmp_path / "root"
    environment = replace(Interpreter.running(context), site_packages=str(root / "site"))
    wheels = {}
    for name, files in BUILDS.items():
        files = {f"jaxlib/{path}": text for path, text in files.items()}
        files[f"jaxlib-0.10.2+{name}.dist-info/entry_points.txt"] = ""
        wheels[name] = WheelInfo.of(base_wheel(tmp_path, version=f"0.10.2+{name}", files=files))

    def run(name, mode):
        (root / "site").mkdir(parents=True, exist_ok=True)
        folder = editable.unpack(context, wheels[name], root) if "editable" in mode else None
        if "install" in mode:
            with undo.recording(root / "site") as changes:
                return site_packages.install(context, environment, wheels[name], folder, changes)
        return None

    return run


# How it was delivered before, and is now. The next run undoes the edit, repeats it or has another.
CHANGES = [(None, "install"), ("install",) * 2, ("editable",) * 2, ("install", "editable install")]
QUICK = [
    (None, "install", "kill", "other"),
    ("install", "install", "kill", "old"),
    ("install", "install", "Ctrl-C", "other"),
    ("editable", "editable", "Ctrl-C", "old"),
    ("editable", "editable", "kill", "other"),
]
ALL = [(*change, how, name) for change in CHANGES for how in ("kill", "Ctrl-C") for name in BUILDS]


@pytest.mark.parametrize(
    ("before", "mode", "how", "following"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.thorough) for case in ALL],
)
def test_the_next_run_leaves_exactly_its_build(deliver, tmp_path, before, mode, how, following):
    root = tmp_path / "root"
    deliver(following, mode)
    expected = contents(root)
    for number in itertools.count():
        shutil.rmtree(root)
        if before:
            deliver("old", before)
            for source in root.rglob("[ab].py"):
                py_compile.compile(source)
        with stopped_at(number, how) as stopped:
            deliver("new", mode)
        if before == "install":
            assert list(root.glob("site/jaxlib-*.dist-info/METADATA"))
        deliver(following, mode)
        found = contents(root)
        if following == "old":  # Then its bytecode is still right.
            found = {name: value for name, value in found.items() if "__pycache__" not in name}
        assert found == expected, (number, stopped)
        if not stopped:
            break
    assert number > 20


@pytest.mark.parametrize("how", ["kill", "Ctrl-C"])
def test_an_edit_in_an_editable_folder_outlasts_any_stop(deliver, tmp_path, how):
    package = tmp_path / "root/jaxlib/jaxlib"
    for number in itertools.count():
        deliver("old", "editable")
        (package / "a.py").write_text("mine")
        with stopped_at(number, how) as stopped:
            deliver("new", "editable")
        deliver("new", "editable")
        assert {p.name: p.read_text() for p in package.glob("a.py*")} == {
            "a.py": "new",
            "a.py.edited": "mine",
        }
        shutil.rmtree(tmp_path / "root")
        if not stopped:
            break


def test_a_file_that_pip_has_installed_since_the_stop_stays(deliver, tmp_path):
    site = tmp_path / "root/site"
    for number in itertools.count():
        with stopped_at(number, "kill"):
            deliver("new", "install")
        if (site / "jaxlib/added/c.py").exists():
            break
    (site / "another-1.dist-info").mkdir()
    (site / "another-1.dist-info/RECORD").write_text("jaxlib/added/c.py,,\n")
    deliver("other", "install")
    assert (site / "jaxlib/added/c.py").exists()


@pytest.mark.parametrize(
    "hide",
    [
        lambda path: path.chmod(path.stat().st_mode | 0o20),
        lambda path: os.utime(path),
        lambda path: os.utime(path, (0, 0)),
    ],
)
def test_an_edit_in_site_packages_is_put_back_whatever_the_dates_say(deliver, tmp_path, hide):
    deliver("old", "install")
    (edited := tmp_path / "root/site/jaxlib/a.py").write_text("odd")
    for path in sorted(tmp_path.glob("root/site/jaxlib*/**/*"), reverse=True):
        hide(path)
    assert deliver("old", "install") == "1 file replaced"
    assert (edited.read_text(), edited.with_name("a.py.edited").read_text()) == ("old", "odd")
    assert deliver("old", "install") == "already installed"


@pytest.mark.parametrize("mode", ["install", "editable"])
def test_a_change_of_mode_alone_arrives(deliver, tmp_path, mode):
    for name, is_executable in (("old", False), ("new", True), ("other", False)):
        deliver(name, mode)
        (script,) = tmp_path.glob("root/*/jaxlib/run.sh")
        assert bool(script.stat().st_mode & 0o100) == is_executable


@pytest.mark.processes
def test_a_wheel_with_a_script_goes_to_uv_once_a_stopped_run_is_cleared_away(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    context = Context()
    environment = Interpreter.at(context, tmp_path / "env/bin/python")
    root = Path(environment.site_packages)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tree.changing(root, "jaxlib", {"left.py": [Member.from_bytes("left.py", b"").digest]}),
    ):
        (root / "left.py").touch()
        raise KeyboardInterrupt
    with undo.recording(root) as changes:
        wheel = WheelInfo.of(base_wheel(tmp_path))
        assert site_packages.install(context, environment, wheel, None, changes)
    assert (tmp_path / "env/bin/Tool").exists()
    assert sorted(path.name for path in root.iterdir()) == ["jaxlib", "jaxlib-0.10.2.dist-info"]
