"""What one command makes goes to the next. Then all of it again, as on a clean runner."""

import json
import re
import shlex
import sys
from dataclasses import replace

import pytest

from harness import RELEASE, run, wheels_in

PATCH = "--- /dev/null\n+++ b/jax/ours.py\n@@ -0,0 +1 @@\n+NUMBER = {}\n"


@pytest.mark.parametrize(
    "again", ["--nolayer", pytest.param("--layer", marks=pytest.mark.thorough)]
)
def test_build_release_install_and_check_twice(checkout, first_build, stock_jax, tmp_path, again):
    checkout.run("init", "release", team := tmp_path / "team")
    maker = replace(stock_jax, interpreter=sys.executable)
    python = maker.new("pip", f"jax=={RELEASE}")

    def journey(number, *flags, env=()):
        def jaxwright(*words):
            return checkout.run(*words, cwd=team, env=env)

        (team / "fix.patch").write_text(PATCH.format(number))
        jaxwright("--patch=fix.patch", "--output_path=built", *flags)
        assert "jax" in wheels_in(team / "built")
        # `smoke` has tests of its own. The team's tests run the wheels here.
        printed = jaxwright("release", "--patch=fix.patch", "--nosmoke", "--json=r.json", *flags)
        released = json.loads((team / "r.json").read_text())
        assert released["version"].startswith(f"{RELEASE}+{number}.")
        assert [c["status"] for c in released["checks"] if c["id"].endswith(".tests")] == ["pass"]

        assert len(printed.splitlines()) <= 50
        assert "PyPI" not in printed
        recipe = re.search(r"with pip:\n +(pip .*)", printed)[1]
        run(python, "-Im", *shlex.split(recipe))
        assert run(python, "-Ic", "import jax.ours; print(jax.ours.NUMBER)").endswith(f"{number}\n")
        assert " 0 failed" in jaxwright("doctor", f"--python={python}")
        assert " 0 failed" in jaxwright("audit")

    journey(1)
    clean = {"JAXWRIGHT_CACHE_DIR": tmp_path / "empty", "PIP_FIND_LINKS": team / "dist"}
    try:
        journey(2, again, env=clean | {"PIP_EXTRA_INDEX_URL": (team / "site/simple").as_uri()})
        assert (tmp_path / "empty/toolchains").exists() == (again == "--layer")
    finally:
        checkout.run("clean", "--all", env=clean)
    assert not list((tmp_path / "empty").iterdir())
