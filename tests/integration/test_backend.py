"""A kernel folder as an ordinary project, under real build frontends."""

import re
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

from fake_wheels import contents_of, info_of
from harness import REPOSITORY, edited, hashes_in, run, wheels_in
from jaxwright.downloads.uv import variables
from jaxwright.host.context import Context
from manual import session
from tiny_projects import CALL, commit, handler, pyproject, write

PROJECT = """\
readme = "README.md"
license = "MIT"
license-files = ["LICENSE"]
dependencies = ["jax>=0.6.0", "six"]
scripts = { tiny-value = "tiny:main" }
[tool.jaxwright]
install = "no such environment"
"""


@pytest.fixture(scope="module")
def uv():
    environment = variables(Context())
    return lambda *words, **options: run(find_uv_bin(), *words, env=environment, **options)


@pytest.fixture
def project(checkout, tmp_path):
    requires = [f"jaxwright @ {checkout.root.as_uri()}"]
    files = {
        "pyproject.toml": pyproject("jaxwright.backend", requires, PROJECT),
        "README.md": "Read me.\n",
        "LICENSE": "Do as you like.\n",
        "a.cc": handler("A", 7),
        "src/tiny/__init__.py": "def main():\n    print('first')\n",
    }
    return write(tmp_path / "my project", files)


def servers_under(folder):
    commands = (path / "cmdline" for path in Path("/proc").glob("[0-9]*"))
    return {path for path in commands if path.exists() and bytes(folder) in path.read_bytes()}


class Author:
    """Follows docs/kernels.md."""

    def __init__(self, checkout, tmp_path):
        self.checkout, self.folder = checkout, tmp_path / "my-ops"
        self.steps = {
            " ".join(words): (words, shown) for words, shown in session("docs/kernels.md")
        }
        words, shown = self.step("init")
        output = checkout.run(*words[1:], cwd=tmp_path)
        assert output.splitlines()[1:] == shown[1:]

    def step(self, part):
        (found,) = (step for line, step in self.steps.items() if part in line)
        return found

    def build(self, part, *more, **options):
        return self.checkout.run(*self.step(part)[0][1:], *more, cwd=self.folder, **options)

    def with_an_overflow(self):
        return edited(self.folder / "csrc/silu.cc", "i < count", "i <= count")


@pytest.fixture
def author(checkout, tmp_path):
    return Author(checkout, tmp_path)


def test_a_stranger_installs_the_sdist_of_a_new_package(author, uv, stock_jax, test_tools):
    run(test_tools / "bin/actionlint", author.folder / ".github/workflows/release.yml")
    write(commit(author.folder), {".env": "", "src/my_ops/.env": ""})
    uv(*author.step("uv build")[0][1:], f"--python={sys.executable}", cwd=author.folder)
    (sdist,) = author.folder.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        text = archive.extractfile("my_ops-0.1.0/pyproject.toml").read().decode()
    assert not [r for r in tomllib.loads(text)["build-system"]["requires"] if "jaxwright" in r]

    python = stock_jax.new("jax==0.12.1", "pytest")
    uv("pip", "install", f"--python={python}", "-Cenable_cuda=false", sdist, cwd=python.parent)
    assert "5 passed" in run(python, "-Im", "pytest", author.folder / "tests", cwd=python.parent)


def test_the_sanitizers_find_an_overflow_at_its_line(author):
    with author.with_an_overflow():
        output = author.build("--sanitize", "--noenable_cuda", status=1)
    assert output.count("AddressSanitizer: heap-buffer-overflow") == 2
    assert f" in Run {author.folder}/csrc/silu.cc:14\n" in output
    assert not wheels_in(author.folder / "dist")


@pytest.mark.thorough
def test_the_rest_of_the_guide(author, uv, stock_jax, tmp_path):
    python = stock_jax.new("pip", "jax==0.12.1")
    for part in ("pip install -e", "pytest -q"):
        output = run(python, "-Im", *author.step(part)[0], cwd=author.folder)
    assert "5 passed" in output
    assert "8 passed, 0 failed" in author.build("--sanitize")
    author.build("--debug")
    uv("build", f"--python={sys.executable}", cwd=author.folder)  # Ours replaces this wheel.
    output = author.build("--cuda_major_version")
    assert all(line in output for line in author.step("--cuda_major_version")[1] if "/" not in line)
    assert len(hashes_in(author.folder / "dist")) == 3
    wheel = author.folder / "dist/my_ops-0.1.0-py3-none-manylinux_2_17_x86_64.whl"

    loaded = "import jax_plugins.my_ops as k; k.initialize(); print(open('/proc/self/maps').read())"
    for major in (12, 13):
        python = stock_jax.new("jax==0.12.1", f"jax-cuda{major}-pjrt==0.12.1", wheel)
        assert set(re.findall(r"my_ops/(\w+)/lib", run(python, "-Ic", loaded))) == {
            "cpu",
            f"cuda{major}",
        }

    sdist = shutil.copy(author.folder / "dist/my_ops-0.1.0.tar.gz", tmp_path)
    python = stock_jax.new("pip", "pytest")
    run(python, "-Im", "pip", "install", "-Ccuda_compute_capabilities=sm_90", sdist)
    assert "5 passed" in run(python, "-Im", "pytest", author.folder / "tests", cwd=python.parent)


@pytest.mark.thorough
def test_pip_installs_it_editable(project, stock_jax, store):
    python, before = stock_jax.new("pip", "jax==0.6.0"), servers_under(store / "scratch")
    run(python, "-Im", "pip", "install", "-e", project)
    assert servers_under(store / "scratch") <= before
    assert run(python, "-Ic", CALL, "A") == "[7]\n"
    (info,) = python.parents[1].glob("lib/*/site-packages/tiny-1.0.dist-info")
    assert "Requires-Dist: jax>=0.6.0\n" in (info / "METADATA").read_text()
    assert (info / "licenses/LICENSE").read_text() == "Do as you like.\n"
    write(project, {"src/tiny/__init__.py": "def main():\n    print('edited')\n"})
    assert run(python.with_name("tiny-value")) == "edited\n"

    write(project, {"a.cc": handler("A", 8)})
    for program in ("import tiny", CALL):
        assert "To compile them again, run: pip" in run(python, "-Ic", program, "A", status=1)
    run(python, "-Im", "pip", "install", "-e", project)
    assert run(python, "-Ic", CALL, "A") == "[8]\n"


@pytest.mark.thorough
def test_uv_builds_a_wheel_from_the_sdist(project, uv, checkout):
    build = ("build", f"--python={sys.executable}", "-Cmin_jaxlib=0.10.2")
    assert 'write "jax>=0.10.2"' in uv(*build, cwd=project, status=1)
    with edited(project / "pyproject.toml", '"jax>=0.6.0"', '"jax>=0.10.2", "jaxlib>=0.10.2"'):
        uv(*build, cwd=project)
    wheel = project / "dist/tiny-1.0-py3-none-manylinux_2_17_x86_64.whl"
    core = info_of(wheel, "METADATA")
    for line in ("License-Expression: MIT", "Requires-Dist: six", "Requires-Dist: jax>=0.10.2"):
        assert f"\n{line}\n" in core
    assert core.endswith("\nRead me.\n")
    assert info_of(wheel, "licenses/LICENSE") == "Do as you like.\n"
    assert "tiny/__init__.py" in contents_of(wheel)
    assert "meet PyPI's own rules" in checkout.run("audit", wheel, "--verbose")


@pytest.mark.thorough
def test_an_installed_jaxwright_builds_the_example_and_its_sdist(uv, stock_jax, checkout, tmp_path):
    uv("build", "--wheel", f"--out-dir={tmp_path / 'links'}", checkout.root)
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", tmp_path / "example")
    python = stock_jax.new("pip", "jax==0.12.1")
    wheel = wheels_in(tmp_path / "links")["jaxwright"]
    with edited(source / "pyproject.toml", "[]", f'["jaxwright @ {wheel.as_uri()}"]'):
        uv("build", "--sdist", f"--python={sys.executable}", cwd=source)
    wheel.unlink()
    (sdist,) = source.glob("dist/*.tar.gz")
    run(python, "-Im", "pip", "install", "-Ccuda_compute_capabilities=sm_90", sdist)
    assert run(python, "-I", source / "check.py").endswith("match jax.numpy on cpu.\n")

    checkout.run("kernels", source, "--noenable_cuda", f"--output_path={tmp_path}")
    assert wheels_in(tmp_path)["rms_norm"].name.startswith("rms_norm-0.1.0-py3-none-")
