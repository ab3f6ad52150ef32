import functools
import http.server
import os
import shutil
import socket
import sys
import threading
from pathlib import Path

import filelock
import pytest

import small_bases
from harness import (
    CUDA,
    ONE_GPU,
    PROJECTS,
    RELEASE,
    REPOSITORY,
    Checkout,
    Environment,
    compile_library,
    indexes_at,
    official,
    run,
    wheels_in,
)
from jax_checkouts import JaxCheckout, bzlmod_files, workspace_files, xla_archive

PJRT_API = "void* GetPjrtApi(void) { return 0; }"


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Everything here lives under a path with a space in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_CACHE_DIR", "1")
        patch.setenv("PIP_COMPILE", "0")
        for name in list(os.environ):
            if name.startswith(("ML_WHEEL_", "JAXCI_", "JAX_", "SOURCE_DATE_EPOCH")):
                patch.delenv(name)
        path = os.get_exec_path()
        without_bazel = [p for p in path if not any(Path(p).glob("bazel*"))]
        patch.setenv("PATH", os.pathsep.join(without_bazel))
        yield tmp_path_factory.mktemp("real") / "my work"


@pytest.fixture(scope="session")
def checkout(home):
    checkout = Checkout.copy_to(home / "check out")
    yield checkout
    checkout.shut_down()


@pytest.fixture(scope="session")
def first_build(checkout, store):
    """What the README's command printed, run from outside the checkout."""
    with filelock.FileLock(store / "first build.lock"):  # The next worker compiles nothing.
        return checkout.run(*CUDA)


@pytest.fixture(scope="session")
def dist(home, first_build):
    """The first build's wheels. Tests leave this folder as it is."""
    return home / "dist"


@pytest.fixture(scope="session")
def small_set(home, first_build):
    """The folder of the small bases."""
    return small_bases.write(home / "small bases", compile_library(home / "pjrt.so", PJRT_API))


@pytest.fixture(scope="session")
def small(checkout, small_set):
    """The checkout, building on the small bases."""
    return Checkout(checkout.root, (f"--base_wheels={small_set}",))


@pytest.fixture(scope="session")
def small_dist(home, small):
    small.build(home / "small dist", *CUDA)
    return home / "small dist"


@pytest.fixture
def own_dist(small_dist, tmp_path):
    return shutil.copytree(small_dist, tmp_path / "own dist")


@pytest.fixture
def second_checkout(first_build, tmp_path):
    checkout = Checkout.copy_to(tmp_path / "elsewhere")
    yield checkout
    checkout.shut_down()


@pytest.fixture(scope="session")
def environment(stock_jax, dist):
    """The first build installed, with NVIDIA's compiler but none of its libraries."""
    wheels = wheels_in(dist).values()
    return Environment.create(stock_jax, f"jax=={RELEASE}", "nvidia-cuda-nvcc-cu12", *wheels)


@pytest.fixture(scope="session")
def example_wheel(checkout, first_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(REPOSITORY / "examples/rms_norm", folder / "rms_norm")
    checkout.run("kernels", source, "--name=rms-norm", ONE_GPU, f"--output_path={folder}")
    return wheels_in(folder)["rms_norm"]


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
def jax_checkouts(home, small_set, xla_url):
    run(sys.executable, "-Im", "pip", "download", "--no-deps", f"jax=={RELEASE}", "-d", home)
    real = {name: official(name) for name in PROJECTS} | {"jax": wheels_in(home)["jax"]}
    small = real | wheels_in(small_set) | {"jaxlib": real["jaxlib"]}
    kinds = {"workspace": (workspace_files, small), "bzlmod": (bzlmod_files, real)}
    made = {}

    def checkout_of(kind):
        if kind not in made:
            files, wheels = kinds[kind]
            made[kind] = JaxCheckout.create(home / f"jax {kind}", files(xla_url), wheels)
        return made[kind]

    yield checkout_of
    for checkout in made.values():
        checkout.reset()
        checkout.shut_down()


@pytest.fixture
def jax(request, jax_checkouts):
    """A JAX checkout at the release. WORKSPACE on Bazel 7, unless the test asks for Bzlmod on 9."""
    checkout = jax_checkouts(getattr(request, "param", "workspace"))
    checkout.reset()
    return checkout


@pytest.fixture
def compiled(first_build, tmp_path):
    return lambda name, *arguments: compile_library(tmp_path / name, *arguments)


@pytest.fixture
def no_network():
    """Settings that send pip and conda to a loopback port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield indexes_at(f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}")
