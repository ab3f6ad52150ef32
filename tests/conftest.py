import os
from pathlib import Path

import pytest
from hypothesis import settings

from stock import StockJax

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# These go to any worker, which evens out the work.
_GAIN_LITTLE_FROM_THE_SERVER = {
    "test_aarch64",
    "test_bazel_project",
    "test_guides",
    "test_projects",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With --dist=loadgroup, one worker has the first build and its server. Others take files."""
    for item in items:
        uses_bazel = "checkout" in item.fixturenames and item.path.parent.name == "integration"
        is_grouped = uses_bazel and item.path.stem not in _GAIN_LITTLE_FROM_THE_SERVER
        item.add_marker(pytest.mark.xdist_group("bazel" if is_grouped else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """The cache folder of every test and worker, so that nothing is downloaded twice."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("JAXWRIGHT_TEST_CACHE") or shared / "the cache")
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXWRIGHT_CACHE_DIR", str(folder))
        # No test may reach JAX's own index or Bazel's site. Nothing listens on this port.
        patch.setenv("JAXWRIGHT_NIGHTLY_INDEX", "")
        patch.setenv("BAZELISK_BASE_URL", "http://127.0.0.1:9")
        yield folder


@pytest.fixture(scope="session")
def test_tools():
    """The folder of the programs that ci/install_test_tools.py installs."""
    folder = os.environ.get("JAXWRIGHT_TEST_TOOLS")
    assert folder, "run the tests with ci/run_tests.sh, which installs what they need"
    return Path(folder)


@pytest.fixture(scope="session")
def stock_jax(test_tools, store, tmp_path_factory):
    return StockJax(test_tools / "bin/python3.12", tmp_path_factory.mktemp("stock"))
