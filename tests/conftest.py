import os
from pathlib import Path

import pytest
from hypothesis import settings

from stock import StockJax

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """The cache folder of every test and worker, so that nothing is downloaded twice."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = Path(os.environ.get("JAXWRIGHT_TEST_CACHE") or shared / "the cache")
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXWRIGHT_CACHE_DIR", str(folder))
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
