import builtins
import contextlib
import io
import os
import socket
import subprocess

import pytest

from jax_tree import Tree
from jaxwright.bazel.workspace import BUNDLED_LOCKS, Workspace
from jaxwright.cli.arguments import parse
from jaxwright.commands.making import read_job
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from jaxwright.host.pythons import Interpreter
from jaxwright.request.flags import MAKERS

_READERS = [(builtins, "open"), (io, "open"), (subprocess, "Popen")]
_READERS += [(os, name) for name in ("stat", "lstat", "scandir", "listdir", "getcwd")]


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, tmp_path):
    """No network, no cache but the test's own, and no process unless the test is marked."""

    def forbidden(*args, **kwargs):
        pytest.fail(f"a unit test reached outside: {args}")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    for name in list(os.environ):
        if name.startswith(("ML_WHEEL_", "JAXCI_", "SOURCE_DATE_EPOCH", "UV_")):
            monkeypatch.delenv(name)
    if not request.node.get_closest_marker("loopback"):
        monkeypatch.setattr(socket.socket, "connect", forbidden)
    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr(subprocess, "Popen", forbidden)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    root = tmp_path / "workspace"
    (root / "build" / "inputs").mkdir(parents=True)
    workspace = Workspace(root, root / ".bazelrc.user", BUNDLED_LOCKS, "7.7.1")
    monkeypatch.setattr(Workspace, "find", lambda context: workspace)
    return workspace


@pytest.fixture
def plan(workspace, monkeypatch):
    """Plans a command line as a dry run does, on a machine whose Python is 3.`minor`."""

    def forbidden(*args, **kwargs):
        raise AssertionError(f"planning read {args}")

    def make(*argv, minor=11, **environment):
        command, keywords = parse([str(word) for word in argv])
        context = Context(environ={**os.environ, **environment})
        flags = MAKERS[command](**keywords, dry_run=True)
        job = read_job(context, flags, contextlib.ExitStack())
        monkeypatch.setattr(Interpreter, "python", Python(minor))
        with (
            job.kind.gather(context, job.request) as found,
            monkeypatch.context() as patch,
        ):
            # So every test of a plan also shows that making it reads nothing.
            for owner, name in _READERS:
                patch.setattr(owner, name, forbidden)
            return job.kind.plan(job.request, found)

    return make


@pytest.fixture
def tree(tmp_path, plan):
    return Tree(tmp_path / "jax", plan)
