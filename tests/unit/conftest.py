import os
import socket
import subprocess

import pytest

from jax_tree import Tree
from jaxwright.cli.arguments import parse
from jaxwright.planning.plan import make_plan
from jaxwright.request.options import Options
from jaxwright.wheel.tags import Python
from jaxwright.workspace import Workspace


@pytest.fixture(autouse=True)
def isolated(request, monkeypatch, tmp_path):
    """No network, no cache but the test's own, and no process unless the test is marked."""

    def forbidden(*args, **kwargs):
        pytest.fail(f"a unit test reached outside: {args}")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    for name in list(os.environ):
        if name.startswith(("ML_WHEEL_", "JAXCI_", "SOURCE_DATE_EPOCH", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(socket.socket, "connect", forbidden)
    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr(subprocess, "Popen", forbidden)


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path / "workspace"
    (root / "build" / "inputs").mkdir(parents=True)
    return Workspace(root, Workspace.find().source, root)


@pytest.fixture
def plan(workspace):
    def make(*argv, minor=11, checkout=None, **environment):
        options = Options.from_arguments(parse([str(word) for word in argv]), environment)
        return make_plan(options, Python(minor), workspace, environment, checkout)

    return make


@pytest.fixture
def tree(tmp_path, plan):
    return Tree(tmp_path / "jax", plan)
