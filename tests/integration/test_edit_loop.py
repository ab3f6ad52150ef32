"""`--install` and `--editable`, into real environments."""

import subprocess

import pytest

from harness import CUDA, RELEASE, Environment, one_error

SHOW = "import jax, jaxlib.mine; print(jaxlib.mine.x, jax.numpy.ones(2).sum())"


@pytest.fixture
def user(stock_jax):
    """An environment with the official jaxlib."""
    return Environment.create(stock_jax, f"jax=={RELEASE}")


@pytest.fixture
def mine(tmp_path):
    path = tmp_path / "overlay/jaxlib/mine.py"
    path.parent.mkdir(parents=True)
    path.write_text("x = 1")
    return path


def inodes(folder):
    found = (p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc")
    return {p.relative_to(folder).as_posix(): p.stat().st_ino for p in found}


def rewritten(before, after):
    return {name for name, _ in after.items() - before.items() if "dist-info/" not in name}


def test_install_writes_only_what_changed(checkout, first_build, user, mine, tmp_path):
    def build(*flags, **options):
        return checkout.build(tmp_path / "out", *CUDA, "--install", *flags, **options)

    flag, active = f"--overlay={mine.parents[1]}", {"VIRTUAL_ENV": user.root}
    frozen = set(user.pip("freeze").splitlines())
    assert "imports the new build" in build(flag, env=active)
    assert frozen - set(user.pip("freeze").splitlines()) == {f"jaxlib=={RELEASE}"}
    assert user.script(SHOW, JAX_PLATFORMS="cpu").endswith("1 2.0\n")

    before = inodes(user.site_packages)
    mine.write_text("x = 2")
    assert build(flag, env=active).count("already installed") == 2
    assert rewritten(before, inodes(user.site_packages)) == {"jaxlib/mine.py", "jaxlib/version.py"}
    assert user.script(SHOW, JAX_PLATFORMS="cpu").endswith("2 2.0\n")
    assert "No broken requirements" in user.pip("check")

    (user.site_packages / "jaxlib/mine.py").write_text("x = 9")
    assert "1 file replaced" in build(flag, env=active)
    build(env=active)
    assert not list(user.site_packages.glob("jaxlib/**/mine*"))

    shadow = tmp_path / "shadow/jaxlib"
    shadow.mkdir(parents=True)
    (shadow / "__init__.py").touch()
    (shadow / "version.py").write_text("__version__ = '0'")
    message = one_error(build(env=active | {"PYTHONPATH": shadow.parent}, status=1))
    assert f"imports 0 from {shadow}" in message

    user.pip("uninstall", "--yes", "jaxlib")
    assert not list(user.site_packages.glob("jaxlib*"))


def test_editable_folders_change_under_a_running_program(
    checkout, first_build, user, mine, tmp_path
):
    out = tmp_path / "é out"
    flags = ("--editable", f"--overlay={mine.parents[1]}")
    assert "pip install -e" in checkout.build(out, *CUDA, *flags)
    folders = [out / name for name in ("jaxlib", "jax_cuda12_pjrt", "jax_cuda12_plugin")]
    user.pip("install", "--no-index", *(word for folder in folders for word in ("-e", folder)))

    call = "jax.ffi.ffi_call('jaxwright_axpy', x)(x, x, alpha=np.float32(2))"
    program = (
        f"import jax, numpy as np; x = jax.numpy.ones(1)\nfor _ in 'ab': print({call}); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [user.python, "-Iuc", program], env={"JAX_PLATFORMS": "cpu"}, **pipes
    ) as running:
        assert running.stdout.readline() == "[3.]\n"
        before = inodes(out / "jaxlib/jaxlib")
        mine.write_text("x = 2")
        debug = "--bazel_options=--config=debug_symbols"
        assert "imports the new build" in checkout.build(
            out, *flags, debug, f"--install={user.root}"
        )
        changed = rewritten(before, inodes(out / "jaxlib/jaxlib"))
        assert changed == {"mine.py", "kernels/libkernels.so"}
        assert running.communicate("\n\n")[0] == "[3.]\n"
    assert running.returncode == 0
    assert user.script(SHOW, JAX_PLATFORMS="cpu").endswith("2 2.0\n")

    assert ": installed" in checkout.build(tmp_path / "wheels", f"--install={user.python}")
    assert ": installed" in checkout.build(out, *flags, f"--install={user.python}")
