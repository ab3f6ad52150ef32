"""A kernel folder as an ordinary project, under real build frontends."""

import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from fake_wheels import contents_of, info_of
from harness import REPOSITORY, run, wheels_in
from jaxwright.downloads.uv import variables
from jaxwright.host.context import Context
from tiny_projects import CALL, handler, pyproject, write

PROJECT = """\
readme = "README.md"
license = "MIT"
license-files = ["LICENSE"]
dependencies = ["jax>=0.5", "six"]
scripts = { tiny-value = "tiny:main" }
[tool.jaxwright]
install = "no such environment"
"""


@pytest.fixture(scope="module")
def uv():
    environment = variables(Context())
    return lambda *words, **options: run(find_uv_bin(), *words, env=environment, **options)


@pytest.fixture(scope="module")
def links(uv, checkout, tmp_path_factory):
    """The option that offers jaxwright's own wheel."""
    folder = tmp_path_factory.mktemp("links")
    uv("build", "--wheel", f"--out-dir={folder}", checkout.root)
    return f"--find-links={folder}"


@pytest.fixture
def project(tmp_path):
    files = {
        "pyproject.toml": pyproject("jaxwright.backend", ["jaxwright"], PROJECT),
        "README.md": "Read me.\n",
        "LICENSE": "Do as you like.\n",
        "a.cc": handler("A", 7),
        "src/tiny/__init__.py": "def main():\n    print('first')\n",
    }
    return write(tmp_path / "my project", files)


def servers_under(folder):
    commands = (path / "cmdline" for path in Path("/proc").glob("[0-9]*"))
    return {path for path in commands if path.exists() and bytes(folder) in path.read_bytes()}


def test_pip_installs_it_editable(project, links, stock_jax, store):
    python, before = stock_jax.new("pip", "jax==0.6.0"), servers_under(store / "scratch")
    run(python, "-Im", "pip", "install", links, "-e", project)
    assert servers_under(store / "scratch") <= before
    assert run(python, "-Ic", CALL, "A") == "[7]\n"
    (info,) = python.parents[1].glob("lib/*/site-packages/tiny-1.0.dist-info")
    assert "Requires-Dist: jax>=0.6.0\n" in (info / "METADATA").read_text()
    assert (info / "licenses/LICENSE").read_text() == "Do as you like.\n"
    write(project, {"src/tiny/__init__.py": "def main():\n    print('edited')\n"})
    assert run(python.with_name("tiny-value")) == "edited\n"


@pytest.mark.thorough
def test_uv_builds_a_wheel_from_the_sdist(project, links, uv, checkout):
    uv("build", links, f"--python={sys.executable}", "-Cmin_jaxlib=0.10.2", cwd=project)
    wheel = project / "dist/tiny-1.0-py3-none-manylinux_2_17_x86_64.whl"
    core = info_of(wheel, "METADATA")
    for line in ("License-Expression: MIT", "Requires-Dist: six", "Requires-Dist: jax>=0.10.2"):
        assert f"\n{line}\n" in core
    assert core.endswith("\nRead me.\n")
    assert info_of(wheel, "licenses/LICENSE") == "Do as you like.\n"
    assert "tiny/__init__.py" in contents_of(wheel)
    assert "meet PyPI's own rules" in checkout.run("audit", wheel, "--verbose")


@pytest.mark.thorough
def test_pip_installs_the_example(links, stock_jax, checkout, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "example")
    python = stock_jax.new("pip", "jax==0.12.1")
    run(python, "-Im", "pip", "install", links, "-Ccuda_compute_capabilities=sm_90", source)
    assert run(python, "-I", source / "check.py").endswith("match jax.numpy on cpu.\n")

    checkout.run("kernels", source, "--noenable_cuda", f"--output_path={tmp_path}")
    assert wheels_in(tmp_path)["rms_norm"].name.startswith("rms_norm-0.1.0-py3-none-")
