"""`--nolayer`. No process may start here, so neither Bazel nor a download is needed."""

import json
from pathlib import Path

import pytest

import pinned_releases
from fake_wheels import base_wheel, contents_of, info_of, layered
from jaxwright import api
from jaxwright.cli import main
from patching import appending

NAMES = ("jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin")
PJRT = "jax_plugins/xla_cuda12"


@pytest.fixture(autouse=True)
def project():
    pinned_releases.pin("1.0", {"jax/a.py": "a\n", "jaxlib/b.py": "b\n"}, NAMES)
    Path("jaxwright.toml").write_text('base_version = "1.0"\nlayer = false\nenable_cuda = true')
    Path("jax.patch").write_text(appending("jax/a.py", "a\n", "mine"))
    Path("jaxlib.patch").write_text(appending("jaxlib/b.py", "b\n", "mine"))
    Path("cuda.patch").write_text(
        appending("jax_plugins/cuda/__init__.py", "# the base's own\n", "x")
    )


def payload(wheel):
    return {
        n: c for n, c in contents_of(wheel).items() if "dist-info" not in n and "version" not in n
    }


def test_a_wheel_is_its_base_and_the_patch():
    (wheel,) = api.build(patch="cuda.patch").wheels
    (base,) = Path("made").glob("*pjrt*")
    assert payload(wheel.path) == payload(base) | {f"{PJRT}/__init__.py": b"# the base's own\nx\n"}
    record = json.loads(info_of(wheel.path, "jaxwright.json"))
    assert not any(record[key] for key in ("layer", "compiled", "entry_points", "renamed"))


def test_the_layer_comes_off_a_base_of_ours():
    base = base_wheel("plain", "jax-cuda12-pjrt", "1.0")
    (wheel,) = api.build(
        base_wheels=layered(base, "ours"), wheels="jax-cuda-pjrt", enable_cuda=None
    ).wheels
    assert payload(wheel.path) == payload(base)


def test_only_what_changes_is_built_and_an_earlier_wheel_does_not_stay(capsys):
    api.build(patch="jaxlib.patch")
    assert main(["--patch=jax.patch"]) == 0
    assert [path.name.partition("-")[0] for path in Path("dist").glob("*.whl")] == ["jax"]
    assert "'jax-cuda12-plugin[with-cuda]==1.0'" in capsys.readouterr().out


@pytest.mark.processes
def test_a_release_names_the_official_wheels_and_replaces_a_dropped_patch():
    first = api.release(patch="jaxlib.patch", index="site", smoke=False).wheels[0]
    assert Path("site/simple/constraints.txt").read_text().split() == [
        *("jax===1.0", "jax-cuda12-pjrt===1.0", "jax-cuda12-plugin===1.0"),
        f"jaxlib=={first.version}",
    ]
    assert "'jax[cuda12]' jaxlib" in Path("dist/summary.md").read_text()
    jaxlib, _ = api.release(patch="jax.patch", index="site", smoke=False).wheels
    assert contents_of(jaxlib.path)["jaxlib/b.py"] == b"b\n"


@pytest.mark.parametrize(
    ("flags", "said"), [({}, "nothing to build"), ({"strip": True}, "needs Bazel")]
)
def test_what_cannot_be_done_is_refused(flags, said):
    with pytest.raises(api.UsageError, match=said):
        api.build(**flags)
