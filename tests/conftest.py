import os
from pathlib import Path

import pytest
from hypothesis import settings

from stock import StockJax

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("thorough.txt").read_text().splitlines()
    parts = [line for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(part in item.nodeid for part in parts):
            item.add_marker(pytest.mark.thorough)


@pytest.fixture(scope="session")
def test_tools():
    """The folder of the programs that ci/install_test_tools.py installs."""
    folder = os.environ.get("JAXWRIGHT_TEST_TOOLS")
    assert folder, "run the tests with ci/run_tests.sh, which installs what they need"
    return Path(folder)


@pytest.fixture(scope="session")
def stock_jax(test_tools, tmp_path_factory):
    return StockJax(test_tools / "bin/python3.12", tmp_path_factory.mktemp("stock"))
