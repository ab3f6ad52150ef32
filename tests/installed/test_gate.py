"""`--test_command` on JAX's own wheels, and the project that `init release` writes."""

import subprocess
import sys
from pathlib import Path

import pytest

from jaxwright import api

BREAKING = "--- /dev/null\n+++ b/jax/ours.py\n@@ -0,0 +1 @@\n+BROKEN = True\n"
HAS_OURS = "import importlib.metadata as m; assert '+' not in m.version('jax')"


@pytest.fixture
def team(tmp_path, monkeypatch):
    api.init("release", tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("fix.patch").write_text(BREAKING)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (HAS_OURS, "They pass on the official wheels"),
        pytest.param("1 / 0", "They also fail on the official wheels", marks=pytest.mark.thorough),
    ],
)
def test_a_failure_publishes_nothing_and_says_where_to_look(team, code, advice):
    flags = {"test_command": f'python -c "{code}"', "test_requires": []}
    with pytest.raises(api.ChecksFailedError) as raised:
        api.release(patch="fix.patch", layer=False, smoke=False, **flags)
    result = raised.value.report.checks[-1]
    assert (result.id, result.status) == (f"cp3{sys.version_info.minor}.tests", "fail")
    assert result.fix.startswith(advice)
    assert not Path("dist").exists()
    assert not Path("site/releases").exists()


@pytest.mark.thorough
def test_smoke_takes_the_same_flags(team):
    api.build(patch="fix.patch", layer=False)
    report = api.smoke(only="runtime.backend", test_command="python -c 'import jax.ours'")
    assert (report.exit_status, report.checks[-1].id, report.checks[-1].status) == (
        0,
        "tests",
        "pass",
    )


def test_the_workflow_is_sound_and_nothing_is_overwritten(team, test_tools):
    workflow = Path(".github/workflows/release.yml")
    subprocess.run([test_tools / "bin/actionlint", workflow], check=True)
    assert '"jaxwright @ file://' in workflow.read_text()
    with pytest.raises(api.UsageError, match="nothing was written"):
        api.init("release", ".")
