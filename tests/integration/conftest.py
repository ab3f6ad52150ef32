import functools
import http.server
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from harness import CUDA, RELEASE, Checkout, Environment, cached, run, wheels_in
from jax_checkouts import JaxCheckout, bzlmod_files, workspace_files, xla_archive


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Everything here lives under a path with a space in it, and starts from an empty cache."""
    folder = tmp_path_factory.mktemp("real") / "my work"
    with pytest.MonkeyPatch.context() as patch:
        cache = os.environ.get("JAXWRIGHT_TEST_CACHE") or folder / "the cache"
        patch.setenv("JAXWRIGHT_CACHE_DIR", str(cache))
        patch.setenv("PIP_NO_CACHE_DIR", "1")
        for name in list(os.environ):
            if name.startswith(("ML_WHEEL_", "JAXCI_", "JAX_", "SOURCE_DATE_EPOCH")):
                patch.delenv(name)
        path = os.get_exec_path()
        without_bazel = [p for p in path if not any(Path(p).glob("bazel*"))]
        patch.setenv("PATH", os.pathsep.join(without_bazel))
        yield folder
    shutil.rmtree(folder / "env", ignore_errors=True)


@pytest.fixture(scope="session")
def checkout(home):
    checkout = Checkout.copy_to(home / "check out")
    yield checkout
    checkout.shut_down()


@pytest.fixture(scope="session")
def first_build(checkout):
    """What the README's command printed, run from outside the checkout."""
    return checkout.run(*CUDA)


@pytest.fixture(scope="session")
def dist(home, first_build):
    """The first build's wheels. Tests leave this folder as it is."""
    return home / "dist"


@pytest.fixture
def own_dist(dist, tmp_path):
    return shutil.copytree(dist, tmp_path / "own dist")


@pytest.fixture
def second_checkout(first_build, tmp_path):
    checkout = Checkout.copy_to(tmp_path / "elsewhere")
    yield checkout
    checkout.shut_down()


@pytest.fixture(scope="session")
def environment(home, dist):
    """The first build installed by pip, with NVIDIA's compiler but none of its libraries."""
    wheels = wheels_in(dist).values()
    return Environment.create(home / "env", f"jax=={RELEASE}", "nvidia-cuda-nvcc-cu12", *wheels)


@pytest.fixture(scope="session")
def xla_url(tmp_path_factory):
    """The checkouts download their XLA from here, as JAX does from its forge."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "xla.tar").write_bytes(xla_archive())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/xla.tar"
        server.shutdown()


@pytest.fixture(scope="session")
def jax_checkouts(home, dist, xla_url):
    run(sys.executable, "-Im", "pip", "download", "--no-deps", f"jax=={RELEASE}", "-d", home)
    jax_wheel = wheels_in(home)["jax"]
    made = {
        name: JaxCheckout.create(home / f"jax {name}", files(xla_url), jax_wheel)
        for name, files in (("workspace", workspace_files), ("bzlmod", bzlmod_files))
    }
    yield made
    for checkout in made.values():
        checkout.shut_down()


@pytest.fixture
def jax(request, jax_checkouts):
    """A JAX checkout at the release. WORKSPACE on Bazel 7, unless the test asks for Bzlmod on 9."""
    checkout = jax_checkouts[getattr(request, "param", "workspace")]
    checkout.reset()
    return checkout


@pytest.fixture
def compiled(first_build, tmp_path):
    """Makes a shared library of C source."""

    def make(name, source, *options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        compiler = cached("toolchains/gcc-*/bin/*-gnu-gcc")
        # conda's own specs would add an RPATH into the toolchain.
        (tmp_path / "specs").write_text(run(compiler, "-dumpspecs"))
        flags = (f"-specs={tmp_path / 'specs'}", "-shared", "-fPIC", "-o", path)
        run(compiler, *flags, "-xc", "-", "-xnone", *options, input=source)
        return path

    return make
