"""`bisect` on real releases of JAX, and real regressions."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from jaxwright import api
from jaxwright.bisect.releases import fits
from jaxwright.downloads import index
from jaxwright.host.abi import Python
from jaxwright.host.context import Context
from nightly_index import NightlyIndex

# jax-ml/jax#29537. The script also turns on a compilation cache, which must stay untouched.
EXP_OF_NAN = """\
import jax
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_enable_compilation_cache", True)
jax.config.update("jax_compilation_cache_dir", "my-cache")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
result = jax.jit(lambda x: jax.lax.exp(x * float("nan")))(0.5)
assert result != result
"""
# jax-ml/jax#39103
ROW_NORMS = """\
import jax, numpy
rows = numpy.random.default_rng(1).normal(size=(32769, 3)).astype("float32")
swap = jax.numpy.eye(3)[::-1]
norms = jax.jit(jax.vmap(lambda row: ((swap @ row) ** 2).sum()))(rows)
assert numpy.allclose(norms, (rows**2).sum(1), rtol=1e-3, atol=1e-4)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, test_tools):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{test_tools / 'bin'}")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "none"))


def bisect(script, **flags):
    Path("script.py").write_text(script)
    return api.bisect("python script.py", **{"workaround_seconds": 0} | flags)


def test_a_wrong_result():
    found = bisect(EXP_OF_NAN, good="0.6.1", bad="0.6.2")
    assert (found.last_good, found.first_bad, found.fixed_in) == ("0.6.1", "0.6.2", "0.7.0")
    assert (found.component, found.requirement) == ("jaxlib", "jax!=0.6.2")
    assert not Path("my-cache").exists()


@pytest.mark.thorough
def test_an_xla_flag_is_found_as_the_cure():
    found = bisect(ROW_NORMS, good="0.10.1", bad="0.10.2", workaround_seconds=600)
    assert {"XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type=-reduce"} in found.workarounds


def installed(stock_jax, version, package):
    return next(stock_jax.shared(version).parents[1].glob(f"lib/*/site-packages/{package}"))


@pytest.mark.thorough
def test_a_commit_is_found_in_a_history_around_real_releases(stock_jax):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd="source", text=True).strip()

    def commit(version=None):
        if version:
            shutil.rmtree("source/jax", ignore_errors=True)
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(installed(stock_jax, version, "jax"), "source/jax", ignore=ignore)
        Path("source/jax/change.txt").write_text(os.urandom(4).hex())
        git("add", ".")
        git("commit", "--quiet", "--message=A change")
        return git("rev-parse", "HEAD")

    Path("source").mkdir()
    git("init", "--quiet")
    git("tag", "jax-v0.6.0", commit("0.6.0"))
    commits = [commit(), commit(), commit("0.6.1"), commit(), commit()]
    git("tag", "jax-v0.6.1")
    script = "import jax\nassert jax.jit(abs)(-1) == 1\nassert not hasattr(jax, 'shard_map')"
    found = bisect(script, good="0.6.0", bad="0.6.1", jax_source="source")
    assert (found.component, found.commit) == ("jax", commits[2])


@pytest.mark.thorough
def test_a_day_is_found_among_nightlies_made_of_real_releases(tmp_path):
    files = [
        f for listed in index.list_files(Context(), ["jax", "jaxlib"]).values() for f in listed
    ]
    with NightlyIndex(tmp_path / "nightlies").served() as nightlies:
        for day, version in enumerate(("0.6.1", "0.6.1", "0.6.2", "0.6.2"), 1):
            wheels = {tmp_path / f.name: f for f in files if fits(f, Python(12))}
            wheels = {path: f for path, f in wheels.items() if str(f.version) == version}
            for path in (path for path in wheels if not path.exists()):
                index.download(Context(), {path: wheels[path].sha256})
            nightlies.add(f"0.6.2.dev2025060{day}", f"{day}" * 40, wheels)
        found = bisect(EXP_OF_NAN, good="0.6.1", bad="0.6.2", nightly_index=nightlies.url)
    assert (found.component, found.commit) == ("jaxlib", "3" * 40)
