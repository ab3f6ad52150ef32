"""A team's whole story: a patch, an index on a web server, and pip and uv with its recipes."""

import functools
import http.server
import json
import re
import shlex
import shutil
import sys
import threading
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from uv import find_uv_bin

from harness import RELEASE, Checkout, run, wheels_in
from jaxwright.downloads import uv
from jaxwright.host.context import Context
from manual import blocks
from nightly_index import as_nightly
from patching import unified

#: A file of each wheel: its path in JAX's repository, and as installed.
FILES = {"jax": ("jax/_src/util.py",) * 2, "jaxlib": ("jaxlib/init.py", "jaxlib/__init__.py")}
REPORT = f"""
import importlib.metadata, json, re
found = {{}}
for name, (_, path) in {FILES}.items():
    package = importlib.metadata.distribution(name)
    marks = re.findall("# fix (.*)", package.locate_file(path).read_text())
    found[name] = [package.version, *marks]
print(json.dumps(found))
"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(QuietHandler, directory=tmp_path / "team/site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple/"
        server.shutdown()


@dataclass
class Release:
    installs: dict  # What REPORT should print.
    pip: str
    uv: str
    pip_back: str
    uv_back: str


@dataclass
class Team:
    checkout: Checkout
    folder: Path
    originals: dict  # The text of each of FILES.

    def release(self, mark, projects, *flags):
        """The patch puts `mark` into the file of each of `projects`."""
        diffs = (
            unified(FILES[name][0], text, text.replace("\n", f"\n# fix {mark}\n", 1))
            for name, text in self.originals.items()
            if name in projects
        )
        (self.folder / "patches/fix.patch").write_text("".join(diffs))
        self.checkout.run("release", *flags, cwd=self.folder)
        wheels = wheels_in(self.folder / "dist")
        assert wheels.keys() == {*projects}
        version = wheels["jaxlib"].name.split("-")[1]
        installs = {"jax": [version.partition("+")[0]]} | {n: [version, mark] for n in projects}
        summary = (self.folder / "dist/summary.md").read_text()
        return Release(installs, *re.findall(r"(?s)```\w+\n(.*?)\n```", summary))


@dataclass
class Colleagues:
    """One has an environment with pip, and one a uv project."""

    pips_python: Path
    project: Path
    python_version: str
    uv_variables: dict
    can_run: bool  # The small jaxlib has no XLA.

    def pip(self, recipe):
        run(self.pips_python, "-Im", *shlex.split(recipe))
        return self._installed(self.pips_python)

    def declare(self, table):
        head = f'name = "model"\nversion = "1"\nrequires-python = "=={self.python_version}.*"'
        (self.project / "pyproject.toml").write_text(table.replace("]", f"]\n{head}", 1))

    def uv(self, *commands):
        for command in commands:
            self.run_uv(command)
        return self._installed(self.project / ".venv/bin/python")

    def run_uv(self, command, status=0):
        words = shlex.split(command)[1:]
        return run(find_uv_bin(), *words, cwd=self.project, env=self.uv_variables, status=status)

    def _installed(self, python):
        if self.can_run:
            run(python, "-Ic", "import jax; assert jax.jit(abs)(-len(jax.__version_info__)) == 3")
        return json.loads(run(python, "-Ic", REPORT))


@pytest.mark.thorough
@pytest.mark.parametrize("size", ["small", "whole"])
def test_release_upgrade_roll_back_and_move_on(checkout, small_set, stock_jax, url, tmp_path, size):
    run(sys.executable, "-Im", "pip", "download", "--no-deps", f"jax=={RELEASE}", "-d", tmp_path)
    bases = {"jax": wheels_in(tmp_path)["jax"], "jaxlib": wheels_in(small_set)["jaxlib"]}
    if size == "small":
        python, python_version, older = sys.executable, f"3.{sys.version_info.minor}", RELEASE
        newer = [as_nightly(base, "0.99.0", "0" * 40, tmp_path) for base in bases.values()]
        flags = ["--nosmoke", "--base_wheels", bases["jaxlib"]]
        moved = ["--nosmoke", "--base_version=0.99.0", "--base_wheels", *newer]
    else:
        python, python_version, older = stock_jax.interpreter, "3.12", "0.11.2"
        flags, moved = [], ["--base_version=0.12.1"]

    texts = {n: zipfile.Path(bases[n], path).read_text() for n, (_, path) in FILES.items()}
    team = Team(checkout, tmp_path / "team", texts)
    (team.folder / "patches").mkdir(parents=True)
    settings = blocks("docs/patched-jax.md", "toml")[0]
    mine = {"python_version": python_version, "base_version": older}
    for key, value in mine.items():
        settings = re.sub(rf"(?m)^{key} = .*", f'{key} = "{value}"', settings)
    # The small jaxlib can run no tests, and test_guides.py runs the guide's.
    settings = re.sub(r"(?m)^test_.*", "", settings) + f'index_url = "{url}"\n'
    (team.folder / "jaxwright.toml").write_text(f'patch = ["patches/fix.patch"]\n{settings}')

    # Their uv has one index besides ours, and its default strategy.
    several = ("UV_INDEX_STRATEGY", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
    configured = uv.variables(Context())
    uv_variables = {name: value for name, value in configured.items() if name not in several}
    # With jax's own requirements there already, pip has only ours to unpack.
    maker = replace(stock_jax, interpreter=python)
    users = Colleagues(
        maker.new("pip", "numpy", "scipy", "ml_dtypes", "opt_einsum"),
        tmp_path / "project",
        python_version,
        uv_variables | {"UV_PYTHON": python},
        can_run=size == "whole",
    )
    users.project.mkdir()

    first = team.release("one", ["jaxlib"], *flags)
    users.declare(first.uv)
    assert users.pip(first.pip) == users.uv("uv sync") == first.installs
    first_lock = shutil.copy(users.project / "uv.lock", tmp_path)

    # The patch now reaches jax too. Nobody has to change a recipe for that.
    second = team.release("two", FILES, *flags)
    assert users.pip(f"pip install -U --extra-index-url={url} jax=={older}") == second.installs
    assert users.uv("uv lock --upgrade", "uv sync --locked") == second.installs

    users.declare(second.uv_back)
    assert users.pip(second.pip_back) == users.uv("uv sync") == first.installs
    users.declare(first.uv)
    shutil.copy(first_lock, users.project)
    assert users.uv("uv sync --locked --reinstall-package=jaxlib") == first.installs

    third = team.release("three", FILES, *moved)
    users.declare(third.uv)
    assert users.pip(first.pip) == users.uv("uv sync --upgrade") == third.installs
    assert third.installs["jax"][0].partition("+")[0] != older
    assert users.uv(third.uv_back) == second.installs

    # With the index gone, neither takes the official wheels instead.
    (team.folder / "site").rename(team.folder / "gone")
    assert "404" in run(users.pips_python, "-Im", *shlex.split(third.pip), status=1)
    for table in (first.uv, third.uv):
        users.declare(table)
        assert "No solution" in users.run_uv("uv lock --upgrade", status=1)
