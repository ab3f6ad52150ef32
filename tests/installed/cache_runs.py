"""Runs programs under a real JAX that has our cache package."""

import json
import os
import subprocess
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from cache_package import lay_out
from jaxwright.checks.shipped_cache import shipped_module

RELEASES = shipped_module("_xla_options").TESTED_RELEASES
NEWEST = RELEASES[-1]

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
    prefix: Sequence = ()

    def start(self, code="work()", *argv, **env):
        merged = {"JAX_COMPILATION_CACHE_DIR": self.folder} | self.environment | env
        return subprocess.Popen(
            [*self.prefix, self.python, "-c", PRELUDE + textwrap.dedent(code), *argv],
            env={name: str(value) for name, value in merged.items() if value is not None},
            cwd=self.folder.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, code="work()", *argv, status=0, falls_back=False, **env):
        return finish(self.start(code, *argv, **env), status, falls_back)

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
    assert process.returncode == status, stderr
    # Falling back to JAX's key would let most tests pass without testing ours.
    assert ("this JAX" in stderr) == falls_back, stderr
    return Outcome(*json.loads(stdout.splitlines()[-1]), stderr)


@pytest.fixture(scope="session")
def cache_site(tmp_path_factory):
    """A folder for PYTHONPATH that holds `jax_cache`, so that shared environments stay stock."""
    return lay_out(tmp_path_factory.mktemp("site"))


@pytest.fixture
def runner(stock_jax, cache_site, tmp_path):
    """Takes a JAX release, or the python of an environment."""

    def make(where=NEWEST):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": tmp_path,
            "PYTHONPATH": cache_site,
            "PYTHONPYCACHEPREFIX": stock_jax.folder / "bytecode",
            "XDG_CACHE_HOME": stock_jax.folder / "xdg",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        python = stock_jax.shared(where) if isinstance(where, str) else where
        return Runner(python, tmp_path / "cache", environment)

    return make


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


def put_in_place(path, content):
    """As an installer does. Our environments' files are hard links, and must not be edited."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)
