"""`jaxwright.api`, and the pipeline around the executor. Integration tests have the real one."""

import inspect
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from packaging.version import Version

import fake_executor
from fake_wheels import base_wheel
from jaxwright import api
from jaxwright.cli import main
from jaxwright.request.flags import BuildFlags, KernelsFlags
from jaxwright.request.values import normalised
from manual import REPOSITORY, blocks

THREE = ["jaxlib", "jax-cuda12-pjrt", "jax-cuda12-plugin"]


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), Path.cwd(), handlers, list(sys.path), threading.active_count()


def versions_in(folder):
    return sorted(path.name.split("-")[1] for path in Path(folder).glob("*.whl"))


def test_a_plan_is_data_and_changes_nothing(capfd, tmp_path):
    plan = api.plan(enable_cuda=True, python_version="3.12", strip=False)
    assert [(wheel.name, wheel.python, wheel.origin) for wheel in plan.wheels] == [
        ("jaxlib", "3.12", "release"),
        ("jax-cuda12-pjrt", None, "release"),
        ("jax-cuda12-plugin", "3.12", "release"),
    ]
    assert "all three wheels" in plan.notes[0]
    assert "0.12.1+<fingerprint>" in plan.text
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


def test_a_build_is_silent_and_leaves_the_process_as_it_was(capfd, monkeypatch, tmp_path):
    fake_executor.install(monkeypatch.setattr)
    before = process_state()
    for suffix in ("+one", "+two"):
        result = api.build(enable_cuda=True, version_suffix=suffix, offline=True)
        assert [wheel.name for wheel in result.wheels] == THREE
        assert {wheel.path for wheel in result.wheels} == set(tmp_path.glob("dist/*.whl"))
        assert {wheel.version[-4:] for wheel in result.wheels} == {suffix}
    assert process_state() == before
    assert capfd.readouterr() == ("", "")
    api.build(quiet=False)
    assert "First install:" in capfd.readouterr().out


def test_a_real_wheel_with_no_base_and_its_audit(capfd):
    (wheel,) = api.build(wheels=["jax-cache"], output_path=Path("out")).wheels
    checks = {check.id: check.status for check in api.audit([wheel.path], budget="1kB").checks}
    assert (checks["archive.record"], checks["size.budget"]) == ("pass", "fail")
    assert capfd.readouterr() == ("", "")


def test_builds_on_threads_do_not_mix(monkeypatch, tmp_path):
    fake_executor.install(monkeypatch.setattr, threading.Barrier(3, timeout=60).wait)

    def build(folder, suffix):
        return api.build(enable_cuda=True, output_path=folder, version_suffix=suffix)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(build, "abb", ["+one", "+two", "+three"]))
    release = results[0].wheels[0].version.partition("+")[0]
    assert versions_in("a") == [f"{release}+one"] * 3
    assert versions_in("b") in ([f"{release}+two"] * 3, [f"{release}+three"] * 3)
    logs = [log.read_text() for log in tmp_path.glob("cache/logs/*")]
    assert sorted(log.count("Wheels in") for log in logs) == [1, 1, 1]


@pytest.mark.processes
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_the_earlier_wheels_and_no_lock(monkeypatch, name):
    fake_executor.install(monkeypatch.setattr)
    api.build(version_suffix="+before")
    program = f"""
import fake_executor, signal, sys
from jaxwright.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
fake_executor.install(setattr, lambda: signal.raise_signal(signal.{name}))
sys.exit(main(["--version_suffix=+stopped"]))
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True)
    expected = (-9, b"") if name == "SIGKILL" else (130, b"Interrupted.")
    assert (result.returncode, result.stderr[:12]) == expected
    assert versions_in("dist")[0].endswith("+before")
    api.build(version_suffix="+after")
    assert [version[-6:] for version in versions_in("dist")] == ["+after"]


def test_failures_are_ours_with_the_commands_status(tmp_path):
    with pytest.raises(api.UsageError, match="no wheel called 'jaxlb'") as raised:
        api.plan(wheels="jaxlb")
    assert raised.value.exit_status == 2
    with pytest.raises(api.UsageError, match="takes True or False"):
        api.plan(enable_cuda="false")
    with pytest.raises(TypeError, match="enable_coda"):
        api.build(enable_coda=True)
    (tmp_path / "file").touch()
    with pytest.raises(api.JaxwrightError, match="file"):
        api.audit(base_wheel(tmp_path), json="file/report.json")


@pytest.mark.parametrize("name", sorted(set(api.__all__) - {"fetch"}))
def test_each_public_name_is_documented(name):
    assert inspect.getdoc(getattr(api, name))
    assert f"`{name}" in (REPOSITORY / "docs/api.md").read_text()


@pytest.mark.parametrize(
    "command", ["build", "kernels", "plugin", "release", "smoke", "audit", "doctor", "clean"]
)
def test_help_lists_only_what_the_function_takes(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    lines = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[:4] == "  --"]
    listed = {line.strip("-,") for line in lines} - ({"version"} if command == "build" else set())
    assert {"verbose"} < listed <= set(inspect.signature(getattr(api, command)).parameters)


def test_the_manuals_program(capsys, monkeypatch):
    fake_executor.install(monkeypatch.setattr)
    exec(blocks("docs/api.md", "python")[0], {})
    assert capsys.readouterr().out.count(".whl") >= 3


@pytest.mark.processes
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "ci.log"])
def test_a_report_to_a_redirected_stream_is_appended(tmp_path, name):
    log, env = tmp_path / "ci.log", os.environ | {"PYTHONPATH": str(REPOSITORY / "src")}
    log.write_text("earlier\n")
    with log.open("a") as stream:
        command = [sys.executable, "-m", "jaxwright", "audit", base_wheel(tmp_path)]
        subprocess.run([*command, f"--json={name}"], stdout=stream, env=env)
    before, brace, rest = log.read_text().partition("{\n")
    assert before.startswith("earlier\n")
    assert json.loads(brace + rest)["checks"]


def test_natural_values_are_taken(tmp_path):
    for name in "ba":
        (tmp_path / f"{name}.patch").touch()
    given = {"patch": tmp_path.glob("*.patch"), "wheels": {"jaxlib"}, "base_version": Version("1")}
    assert normalised(BuildFlags, given) == {
        "patch": [tmp_path / "a.patch", tmp_path / "b.patch"],
        "wheels": ["jaxlib"],
        "base_version": "1",
    }
    settings = {"a": "b", "on": True, "list": [1, 2]}
    assert normalised(KernelsFlags, {"config_setting": settings, "version": 3}) == {
        "config_setting": ["a=b", "on=true", "list=1", "list=2"],
        "version": "3",
    }


@pytest.mark.parametrize(
    "keywords",
    [
        {"budget": 250_000_000},
        {"python_version": 3.10},
        {"output_path": 3},
        {"output_path": ["a"]},
        {"patch": [None]},
        {"wheels": b"jaxlib"},
        {"overlay": {"a": "b"}},
        {"strip": "no"},
    ],
)
def test_another_value_is_refused_by_its_keyword(keywords):
    with pytest.raises(api.UsageError, match=f"^{next(iter(keywords))} takes "):
        api.release(**keywords)


def test_a_plan_refuses_what_a_dry_run_refuses(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(api.UsageError, match="is not a folder"):
        api.plan(output_path="file")


def test_a_failed_check_replaces_nothing(workspace, monkeypatch, tmp_path, capsys):
    fake_executor.install(monkeypatch.setattr)
    (good,) = api.build(version_suffix="+good").wheels
    failed = api.Report((api.Result("runtime.jit", "fail", "broken"),))
    monkeypatch.setattr("jaxwright.checks.smoke.suite.run_smoke", lambda *_: failed)
    assert main(["--smoke", "--version_suffix=+bad"]) == 1
    assert list(Path("dist").absolute().glob("*.whl")) == [good.path]
    (kept,) = tmp_path.glob("cache/jaxwright-failed/*/*+bad*.whl")
    printed = capsys.readouterr().out
    assert str(kept.parent) in printed
    assert "pip install" not in printed


def test_turning_cuda_off_drops_only_the_cuda_wheels_of_the_settings():
    Path("jaxwright.toml").write_text('wheels = ["jaxlib", "jax-cache", "jax-cuda-pjrt"]')
    assert [wheel.name for wheel in api.plan(enable_cuda=False).wheels] == ["jaxlib", "jax-cache"]
