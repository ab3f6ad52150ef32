"""`--install` and `--editable`, into real environments."""

import os
import shutil
import subprocess
import zipfile

import pytest

from fake_wheels import contents_of
from harness import CUDA, ONE_GPU, RELEASE, Checkout, Environment, one_error, run, wheels_in
from jax_checkouts import write

SHOW = "import jax, jaxlib.mine; print(jaxlib.mine.x, jax.numpy.ones(2).sum())"


@pytest.fixture
def user(stock_jax):
    """An environment with the official jaxlib."""
    return Environment.create(stock_jax, f"jax=={RELEASE}")


@pytest.fixture
def mixed(checkout, small_set):
    """The real jaxlib, with small CUDA wheels."""
    return Checkout(checkout.root, tuple(f"--base_wheels={p}" for p in small_set.glob("jax_*")))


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


def test_install_writes_only_what_changed(checkout, mixed, user, mine, tmp_path):
    def build(*flags, **options):
        return mixed.build(tmp_path / "out", *CUDA, "--install", *flags, **options)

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
    mine.chmod(0o755)
    build(flag, env=active)
    assert os.access(user.site_packages / "jaxlib/mine.py", os.X_OK)
    build(env=active)
    (kept,) = user.site_packages.glob("jaxlib/**/mine*")
    assert (kept.name, kept.read_text()) == ("mine.py.edited", "x = 9")
    kept.unlink()

    output = checkout.build(tmp_path / "out", f"--install={user.root}", "--version_suffix=.post1")
    assert f"still has jax-cuda12-pjrt {RELEASE}+jw" in output

    shadow = tmp_path / "shadow/jaxlib"
    shadow.mkdir(parents=True)
    (shadow / "__init__.py").touch()
    (shadow / "version.py").write_text("__version__ = '0'")
    message = one_error(build(env=active | {"PYTHONPATH": shadow.parent}, status=1))
    assert f"imports 0 from {shadow}" in message

    user.pip("uninstall", "--yes", "jaxlib")
    assert not list(user.site_packages.glob("jaxlib*"))


def test_editable_folders_change_under_a_running_program(mixed, user, mine, tmp_path):
    out = tmp_path / "é out"
    flags = ("--editable", f"--overlay={mine.parents[1]}")
    assert "pip install -e" in mixed.build(out, *CUDA, *flags)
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
        assert "imports the new build" in Checkout(mixed.root).build(
            out, *flags, debug, f"--install={user.root}"
        )
        changed = rewritten(before, inodes(out / "jaxlib/jaxlib"))
        assert changed == {"mine.py", "kernels/libkernels.so"}
        assert running.communicate("\n\n")[0] == "[3.]\n"
    assert running.returncode == 0
    assert user.script(SHOW, JAX_PLATFORMS="cpu").endswith("2 2.0\n")

    assert ": installed" in mixed.build(tmp_path / "wheels", *CUDA, f"--install={user.python}")
    assert ": installed" in mixed.build(out, *CUDA, *flags, f"--install={user.python}")


def test_an_edit_in_a_large_overlay_packs_one_shard(small, tmp_path):
    files = {f"jaxlib/many/{number}.py": f"n = {number}" for number in range(600)}
    flags = (f"--overlay={write(tmp_path / 'overlay', files)}", "--verbose")
    small.build(tmp_path, *flags)
    files |= {"jaxlib/many/7.py": "edited"}
    (tmp_path / "overlay/jaxlib/many/7.py").write_text("edited")
    output = small.build(tmp_path, *flags, "--bazel_options=--subcommands")
    assert output.count("mnemonic: WheelOverlay") == 1
    packed = contents_of(wheels_in(tmp_path)["jaxlib"])
    assert {name: packed[name].decode() for name in files} == files


@pytest.mark.parametrize("source", ["é k.cc", pytest.param("k.cu", marks=pytest.mark.thorough)])
def test_gdb_shows_the_source_wherever_the_folder_lies(
    checkout, dist, test_tools, tmp_path, source
):
    platform = "cpu" if source.endswith(".cc") else "cuda"
    for place in ("first", "my 'second' \\ place"):
        files = {
            "kernels/kernels.toml": f"include = ['../headers']\ntargets.a.{platform} = 'A'",
            f"kernels/sub/{source}": '#include <h.h>\nextern "C" int A() { return Inner(); }\n',
            "headers/h.h": "inline int Inner() { return 24601; }\n",
        }
        folder = write(tmp_path / place, files)
        flags = ("--name=k", "--bazel_options=--config=debug", ONE_GPU)
        checkout.run("kernels", "kernels", *flags, cwd=folder)
        zipfile.ZipFile(wheels_in(folder / "dist")["k"]).extractall(tmp_path / "site")
        gdb = (test_tools / "bin/gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off")
        library = tmp_path / f"site/jax_plugins/k/{platform}/libkernels.so"
        shown = run(*gdb, "-ex", "list A", "-ex", "list Inner", library, cwd="/")
        assert "return Inner();" in shown
        assert "return 24601;" in shown
        shutil.rmtree(folder)  # The disk cache must not lead the next back to it.
