"""Runs programs under a real JAX that has our cache package."""

import contextlib
import json
import os
import subprocess
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from cache_package import lay_out, shipped_module

RELEASES = [*shipped_module("_tested").KEY_CODE.values()]
NEWEST = RELEASES[-1]
TWO_DEVICES = "--xla_force_host_platform_device_count=2"

each_release = pytest.mark.parametrize(
    "release",
    [*(pytest.param(r, marks=pytest.mark.thorough) for r in RELEASES[:-1]), NEWEST],
)

PRELUDE = """
import atexit, collections, json, os, sys, jax, numpy as np
from jax._src import cache_key, compilation_cache, compiler
events, out = collections.Counter(), {}
def count(name, *_, **__):
    events[name.removeprefix("/jax/compilation_cache/")] += 1
jax.monitoring.register_event_listener(count)
jax.monitoring.register_event_duration_secs_listener(count)
atexit.register(lambda: print("\\n" + json.dumps([events, out])))
def double(x):
    return x * 2
def work(size=3):
    assert np.asarray(jax.jit(double)(np.ones(size))).tolist() == [2] * size
"""


@dataclass
class Outcome:
    events: dict
    out: dict
    stderr: str

    @property
    def hits(self):
        return self.events.get("cache_hits", 0)

    @property
    def writes(self):
        return self.events.get("cache_misses", 0)


@dataclass
class Runner:
    python: Path
    folder: Path
    environment: dict
    #: By interpreter and PYTHONPATH. With none, each program starts in a new interpreter.
    servers: dict | None
    prefix: Sequence = ()

    def start(self, code="work()", *argv, **env):
        return subprocess.Popen(
            [*self.prefix, self.python, "-c", PRELUDE + textwrap.dedent(code), *argv],
            env=self._variables(env),
            cwd=self.folder.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, code="work()", *argv, status=0, falls_back=False, **env):
        if self.servers is None:
            return finish(self.start(code, *argv, **env), status, falls_back)
        server = self._server()
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            request = {"code": PRELUDE + textwrap.dedent(code), "argv": argv}
            request |= {"env": self._variables(env), "cwd": self.folder.parent}
            request |= {"stdout": out.name, "stderr": err.name}
            print(json.dumps(request, default=str), file=server.stdin, flush=True)
            found = int(server.stdout.readline())
            return _outcome(found, out.read(), err.read(), status, falls_back)

    def _variables(self, env):
        merged = {"JAX_COMPILATION_CACHE_DIR": self.folder} | self.environment | env
        return {name: str(value) for name, value in merged.items() if value is not None}

    def _server(self):
        variables = self._variables({})
        env = {name: value for name, value in variables.items() if name.startswith("PYTHON")}
        if (which := (self.python, env["PYTHONPATH"])) not in self.servers:
            command = [self.python, "-P", Path(__file__).with_name("cache_forks.py")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.servers[which] = subprocess.Popen(command, env=env, text=True, **pipes)
        return self.servers[which]

    def misses(self):
        return shipped_module("_explain").explain(self.folder, last=100)["misses"]

    def differences(self):
        """Between the latest miss and its nearest entry."""
        return [(found["part"], found["item"]) for found in self.misses()[-1]["differences"]]


def finish(process, status=0, falls_back=False):
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    return _outcome(process.returncode, stdout, stderr, status, falls_back)


def _outcome(found, stdout, stderr, status, falls_back):
    assert found == status, stderr
    # Falling back to JAX's key would let most tests pass without testing ours.
    assert ("this JAX" in stderr) == falls_back, stderr
    return Outcome(*json.loads(stdout.splitlines()[-1]), stderr)


@pytest.fixture(scope="session")
def cache_site(stock_jax, tmp_path_factory):
    """A folder for PYTHONPATH that holds `jax_cache`, so that shared environments stay stock."""
    site = lay_out(tmp_path_factory.mktemp("site"))
    return packages_in(site, stock_jax, "filelock")  # Stock JAX's size cap needs it.


@pytest.fixture(scope="session")
def fork_servers():
    servers = {}
    yield servers
    with contextlib.ExitStack() as stack:  # Closes their input, and waits for them.
        for server in servers.values():
            stack.enter_context(server)


@pytest.fixture
def runner(stock_jax, cache_site, fork_servers, tmp_path, monkeypatch):
    """Takes a JAX release, and folders of more packages, which come before its own.

    A test needs `forks=False` if it changes libraries, or is about what differs between processes.
    """
    # The same for the tools here as for JAX there. It is shared, so libraries are hashed once.
    monkeypatch.setenv("XDG_CACHE_HOME", str(stock_jax.folder / "xdg"))

    def make(release=NEWEST, *packages, forks=True):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": tmp_path,
            "PYTHONPATH": os.pathsep.join(map(str, [*packages, cache_site])),
            "PYTHONPYCACHEPREFIX": stock_jax.folder / "bytecode",
            "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"],
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        servers = fork_servers if forks else None
        return Runner(stock_jax.shared(release), tmp_path / "cache", environment, servers)

    return make


def packages_in(folder, stock_jax, *arguments):
    """For PYTHONPATH. An environment of their own would have to compile JAX's bytecode again."""
    stock_jax.install(stock_jax.shared(NEWEST), f"--target={folder}", *arguments)
    return folder


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


def put_in_place(path, content):
    """As an installer does. Our environments' files are hard links, and must not be edited."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
