import os
import shutil
from pathlib import Path

import pytest

from harness import CUDA, RELEASE, Checkout, Environment, wheels_in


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
def test_tools():
    """The folder of the programs that ci/install_test_tools.py installs."""
    folder = os.environ.get("JAXWRIGHT_TEST_TOOLS")
    assert folder, "run the tests with ci/run_tests.sh, which installs what they need"
    return Path(folder)
