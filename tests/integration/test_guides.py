"""Each guide, done as it is written. test_backend.py and test_plugin.py do two more."""

import os
import sys
from pathlib import Path

import pytest

from manual import follow


@pytest.mark.parametrize(
    "page",
    [
        "cache",
        *(
            pytest.param(name, marks=pytest.mark.thorough)
            for name in ("working-on-jax", "patched-jax", "fixing-an-install", "bisect")
        ),
    ],
)
def test_a_guide(checkout, test_tools, tmp_path, page):
    pythons = [Path(sys.executable).resolve().parent, test_tools / "bin"]
    path = os.pathsep.join(map(str, [*pythons, os.environ["PATH"]]))
    env = {"PATH": path, "XDG_CACHE_HOME": tmp_path / ".cache"}
    follow(f"docs/{page}.md", tmp_path, checkout.command(), env)
