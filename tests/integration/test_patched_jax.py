"""A team's whole story: a patch, an index on a web server, and pip and uv that follow its recipes."""

import functools
import http.server
import json
import re
import shlex
import shutil
import sys
import threading
import zipfile

import pytest
from uv import find_uv_bin

from harness import RELEASE, cached, one_error, run, wheels_in
from jaxwright.downloads.uv import Uv
from jaxwright.host.context import Context
from manual import blocks
from nightly_index import as_nightly
from patching import unified

UTIL, INIT = "jax/_src/util.py", "jaxlib/init.py"
REPORT = """\
import importlib.metadata as m, json, pathlib
files = [m.distribution(n).locate_file(f) for n, f in (("jax", "jax/_src/util.py"), ("jaxlib", "jaxlib/__init__.py"))]
print(json.dumps([m.version("jax"), m.version("jaxlib"), *(f.read_text().split("\\n")[1] for f in files)]))
"""  # noqa: E501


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


@pytest.mark.parametrize("size", ["small", pytest.param("whole", marks=pytest.mark.thorough)])
def test_release_upgrade_roll_back_and_move_on(checkout, small_set, stock_jax, url, tmp_path, size):
    team, project, is_small = tmp_path / "team", tmp_path / "project", size == "small"
    (team / "patches").mkdir(parents=True)
    project.mkdir()
    python = sys.executable if is_small else stock_jax.interpreter
    older, newer = (RELEASE, "0.99.0") if is_small else ("0.11.2", "0.12.1")
    settings = re.sub(
        r"(?m)^index_url = .*", f'index_url = "{url}"', blocks("docs/patched-jax.md", "toml")[0]
    )
    settings = re.sub(
        r"(?m)^python_version = .*", "" if is_small else "python_version = '3.12'", settings
    )
    settings = re.sub(r"(?m)^base_version = .*", f'base_version = "{older}"', settings)
    (team / "jaxwright.toml").write_text(settings)
    flags = ["--nosmoke", f"--base_wheels={wheels_in(small_set)['jaxlib']}"] * is_small

    def release(mark, *more):
        """Puts `mark` on the second line of a file in each wheel. Returns the recipes."""
        checkout.run(
            "--wheels=jax", "--patch=", "--output_path=stock", cwd=team
        ) if mark == "one" else None
        texts = {UTIL: zipfile.ZipFile(cached(f"bases/*/jax-{older}-*.whl")).read(UTIL)}
        texts[INIT] = zipfile.ZipFile(wheels_in(small_set)["jaxlib"]).read("jaxlib/__init__.py")
        diffs = (
            unified(name, text.decode(), text.decode().replace("\n", f"\n# {mark}\n", 1))
            for name, text in texts.items()
        )
        (team / "patches/fix.patch").write_text("".join(diffs))
        checkout.run("release", *(more or flags), cwd=team)
        summary = (team / "dist/summary.md").read_text()
        version = wheels_in(team / "dist")["jax"].name.split("-")[1]
        return [version, version, f"# {mark}", f"# {mark}"], re.findall(
            r"(?s)```\w+\n(.*?)\n```", summary
        )

    # It starts with the official jax's own requirements, so that pip has only ours to unpack.
    maker = stock_jax.__class__(python, stock_jax.folder)
    pips = maker.new("pip", "numpy", "scipy", "ml_dtypes", "opt_einsum")
    settings_of_uv = Uv.configured(Context()).environment | {"UV_PYTHON": python}

    def installed(python):
        if not is_small:
            run(python, "-Ic", "import jax; assert len(jax.__version_info__) == 3; jax.jit(abs)(1)")
        return json.loads(run(python, "-Ic", REPORT))

    def pip(recipe):
        run(pips, "-Im", *shlex.split(recipe))
        return installed(pips)

    def uv(*recipes):
        for recipe in recipes:
            run(find_uv_bin(), *shlex.split(recipe)[1:], cwd=project, env=settings_of_uv)
        return installed(project / ".venv/bin/python")

    first, (with_pip, for_uv, *_) = release("one")
    minor = sys.version_info.minor if is_small else 12
    head = f'[project]\nname = "model"\nversion = "1"\nrequires-python = "==3.{minor}.*"'
    (project / "pyproject.toml").write_text(for_uv.replace("[project]", head))
    assert pip(with_pip) == uv("uv sync") == first
    shutil.copy(project / "uv.lock", tmp_path)

    second, (_, _, pip_back, uv_back) = release("two")
    assert pip(f"pip install -U --extra-index-url={url} jax=={older}") == second
    assert uv("uv lock --upgrade", "uv sync --locked") == second
    assert pip(pip_back) == uv(uv_back) == first
    assert uv("uv sync --upgrade") == second
    shutil.copy(tmp_path / "uv.lock", project)
    assert uv("uv sync --locked --reinstall-package=jax --reinstall-package=jaxlib") == first

    moved = [f"--base_version={newer}"]
    if is_small:
        bases = wheels_in(small_set)["jaxlib"], cached(f"bases/*/jax-{older}-*.whl")
        moved += [
            "--nosmoke",
            "--base_wheels",
            *(as_nightly(b, newer, "0" * 40, tmp_path) for b in bases),
        ]
    third, _ = release("three", *moved)
    assert third[0].startswith(f"{newer}+3.")
    assert pip(with_pip) == uv("uv sync --upgrade") == third

    # With the index gone, neither takes the official wheels instead.
    (team / "site").rename(team / "gone")
    run(pips, "-Im", *shlex.split(with_pip), status=1)
    assert "jax" in run(
        find_uv_bin(), "lock", "--upgrade", cwd=project, env=settings_of_uv, status=1
    )
    assert one_error
