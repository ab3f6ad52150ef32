"""The doctor, on real conda-forge environments that micromamba made."""

import os
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest

from checking import Environment

JAX = ("jax=0.10.2", "jaxlib=0.10.2=cpu*")


@pytest.fixture(scope="module")
def template(stock_jax, test_tools, store):
    root, verify = stock_jax.folder / "conda", ssl.get_default_verify_paths().cafile
    variables = {
        "PATH": f"{test_tools}/bin:{os.environ['PATH']}",
        "MAMBA_ROOT_PREFIX": store / "mamba",
        "MAMBA_SSL_VERIFY": verify or "",  # The machine's certificates, and not only conda's.
        "MAMBA_PYC": "false",
        "MAMBA_REGISTER_ENVS": "false",
    }
    env = Environment(root / "bin/python", stock_jax.folder, variables)
    options = ("--yes", f"--prefix={root}", "--channel=conda-forge", "--no-pyc")
    env.execute("micromamba", "create", *options, "python=3.12", *JAX)
    env.warm_up()
    return env


@pytest.fixture
def env(template):
    root = Path(tempfile.mkdtemp(dir=template.scratch), "conda")
    subprocess.run(["cp", "-al", template.root, root], check=True)
    history = root / "conda-meta/history"  # The one file that is written in place.
    text = history.read_text()
    history.unlink()
    history.write_text(text)
    return Environment(root / "bin/python", template.scratch, dict(template.variables))


def files_in(env):
    return {path for path in env.root.rglob("*") if path.suffix != ".pyc" and path.is_file()}


@pytest.mark.thorough
def test_a_jaxlib_in_the_user_site_is_named_and_nothing_else_is_touched(env, tmp_path):
    user_site = tmp_path / "lib/python3.12/site-packages"
    env.pip("install", "--no-deps", f"--target={user_site}", "jaxlib==0.6.0")
    env.variables["PYTHONUSERBASE"] = tmp_path
    before, results = files_in(env), env.doctor(status=1)
    assert f"The user site, {user_site}, holds jaxlib 0.6.0" in results.said("packages.strays")
    assert results.fixes == ["export PYTHONNOUSERSITE=1"]
    assert {"packages.versions", "packages.files"} < set(results.with_status("pass"))
    env.mend(results)
    assert files_in(env) == before


@pytest.mark.thorough
def test_damaged_and_removed_packages_are_put_back_by_the_tool_in_use(env):
    env.pip("uninstall", "opt_einsum")
    env.plant({"jax/version.py": "import gone"})
    results = env.doctor("packages", status=1)
    (fix,) = results.fixes
    assert f"micromamba install --prefix={env.root} --yes --channel=conda-forge" in fix
    env.mend(results)
    assert not env.doctor("packages", status=0).with_status("warn")


@pytest.mark.thorough
def test_condas_jax_over_pips_is_mended_in_one_round(env, tmp_path):
    """conda writes over what is there, and leaves the rest."""
    sound = files_in(env)
    env.pip("install", "--no-deps", f"--target={tmp_path}", "jax==0.6.0", "jaxlib==0.6.0")
    stale = [path.relative_to(tmp_path) for path in tmp_path.glob("jax*/**/*") if path.is_file()]
    env.plant({p: (tmp_path / p).read_bytes() for p in stale if not (env.site / p).exists()})
    everything, results = files_in(env), env.doctor(status=1)
    assert "what is left of jaxlib 0.6.0" in results.said(results.only_fault())
    env.mend(results)
    aside = {path for path in files_in(env) if "set-aside.old" in path.parts}
    assert files_in(env) - aside == sound
    assert len(aside) == len(everything - sound)
    assert not env.doctor("packages", status=0).with_status("warn")


@pytest.mark.thorough
def test_with_no_conda_at_hand_there_is_no_command(env, tmp_path):
    env.plant({"jaxlib/version.py": None})
    (env.root / "conda-meta/history").write_text("")
    env.variables |= {"PATH": tmp_path, "MAMBA_EXE": "", "CONDA_EXE": ""}
    results = env.doctor("packages", status=1)
    assert "no conda, mamba or micromamba is on PATH" in results.said("packages.files")
    assert not results.fixes
