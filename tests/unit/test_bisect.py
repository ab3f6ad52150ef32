"""`bisect` from its front doors, with real uv, environments and processes, on tiny releases."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import release_index
from jaxwright import api
from jaxwright.bisect import peak_memory
from jaxwright.cli import main
from jaxwright.downloads import uv
from jaxwright.host.context import Context
from jaxwright.host.files import sha256_of
from manual import REPOSITORY
from nightly_index import NightlyIndex

pytestmark = [pytest.mark.processes, pytest.mark.loopback]
thorough = pytest.mark.thorough
COMMAND = ["python", "script.py"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with NightlyIndex(tmp_path_factory.mktemp("releases")).served() as index:
        release_index.publish(index)
        yield index


@pytest.fixture(autouse=True)
def index(served, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("PIP_", "XLA_", "JAX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", served.url)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))


def write(*lines):
    Path("script.py").write_text("\n".join(["import os, sys, time, jax, jaxlib, fakenum", *lines]))


def bisect(*lines, **flags):
    write(*lines)
    return api.bisect(flags.pop("command", COMMAND), **{"workaround_seconds": 0} | flags)


def answer(found):
    return found.last_good, found.first_bad, found.fixed_in, found.component, found.requirement


def activate(tmp_path, *requirements):
    context, python = Context(), f"--python={tmp_path / 'active'}"
    uv.run(context, "venv", f"--python={sys.executable}", "active", cwd=tmp_path)
    assert not uv.pip(context, "install", python, *requirements, cwd=tmp_path).status
    return tmp_path / "active"


def test_the_command_line_ends_with_a_cure_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_TOKEN", "opensesame")
    write(
        "os.environ.get('JAX_DUMP_ALL') and open('dumped', 'w')",
        "if jax.CODE == '0.2.2' and os.environ.get('JAX_NEW_WAY') != 'false':",
        "    raise ValueError(f'{os.environ[\"MY_TOKEN\"]} in {os.getcwd()}/private/data.npy')",
    )
    command = ["python", str(tmp_path / "script.py"), "--good", "--api_key", "abc"]
    assert main(["bisect", "--bad=0.2.2", "--json=r.json", "--report=r.md", "--", *command]) == 0
    assert capsys.readouterr().out.splitlines()[:4] == [
        "Last good release: 0.2.1",
        "First bad release: 0.2.2",
        "Good again in:     0.3.0",
        "JAX 0.2.2 fails with ValueError at script.py:4.",
    ]
    found = json.loads(Path("r.json").read_text())
    assert (found["schema"], found["component"], found["requirement"]) == (1, "jax", "jax!=0.2.2")
    assert (found["workarounds"], found["stack"]) == ([{"JAX_NEW_WAY": "false"}], None)
    installed = {run["build"]: run["installed"] for run in found["runs"]}
    assert installed["0.2.1"] == {"jax": "0.2.1", "jaxlib": "0.2.0", "fakenum": "1.1"}
    assert installed["0.3.0"]["fakenum"] == "2.0"
    assert "ValueError" in found["runs"][0]["log"]
    report = Path("r.md").read_text()
    assert "--with fakenum==1.1,jax==0.2.2,jaxlib==0.2.2 python script.py" in report
    assert not [word for word in (str(tmp_path), "private", "opensesame", "abc") if word in report]
    assert {path.name for path in Path().glob("[!.]*")} == {"script.py", "r.json", "r.md", "cache"}

    removed = {item.kind: item.removed for item in api.clean() if "bisect" in item.kind}
    assert removed == {"packages for bisect": True, "reports of bisect": False}


@thorough
def test_a_crash_in_jaxlib_is_narrowed_to_a_day_and_has_a_stack(tmp_path, test_tools, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{test_tools / 'bin'}")
    Path("run.sh").write_text("exec python script.py\n")
    with NightlyIndex(tmp_path / "nightlies").served() as nightlies:
        for day in range(1, 6):
            version = f"0.2.0.dev2024030{day}"
            for path in release_index.jax_wheels(nightlies.folder, version, commit=f"{day}" * 40):
                nightlies.hashes[path.name] = sha256_of(path)
        found = bisect(
            "import ctypes, threading",
            "if jaxlib.CODE == '0.2.0' or jaxlib.CODE[-8:] >= '20240304':",
            "    threading.Thread(target=ctypes.CDLL(None).abort).start()",
            command=["sh", "run.sh"],
            good="0.1.2",
            bad="0.2.0",
            nightly_index=nightlies.url,
        )
    assert answer(found) == ("0.1.2", "0.2.0", "0.2.2", "jaxlib", "jax!=0.2.0,!=0.2.1")
    assert found.commit == "4" * 40
    assert "0.2.0.dev20240303 is the last good build" in "".join(found.summary)
    assert any("abort" in frame for frame in found.stack)
    assert not any("Py_RunMain" in frame for frame in found.stack)


@thorough
def test_a_fault_in_jax_is_narrowed_to_a_commit(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd="source", text=True).strip()

    (tmp_path / "source/jax").mkdir(parents=True)
    git("init", "--quiet")
    commits = []
    for code in ["0.1.0", *(f"0.1.0.{n}" for n in range(1, 7)), "0.1.1"]:
        for name, text in release_index.jax_files("0.1.1", code).items():
            Path("source", name).write_text(text)
        git("add", ".")
        git("commit", "--quiet", f"--message=Reach {code}")
        git("tag", f"jax-v{code}")
        commits.append(git("rev-parse", "HEAD"))
    found = bisect(
        "if jax.CODE == '0.1.0.3': sys.exit(125)",
        "assert not '0.1.0.5' <= jax.CODE <= '0.1.1'",
        good="0.1.0",
        bad="0.1.1",
        jax_source="source",
    )
    assert (found.component, found.commit) == ("jax", commits[5])
    assert {r.installed["jaxlib"] for r in found.runs if r.build.startswith("commit")} == {"0.1.0"}
    assert git("status", "--porcelain", "--ignored") == ""


@thorough
def test_a_dependency_of_the_active_environment_is_named(tmp_path):
    active = activate(tmp_path, "jax===0.1.1", "jaxlib==0.1.1", "fakenum==2.2")
    before = sorted(active.rglob("*"))
    found = bisect("assert fakenum.CODE < '2'")
    assert answer(found) == (None, None, None, "fakenum", "fakenum<2.0")
    assert sorted(active.rglob("*")) == before


@thorough
def test_of_two_packages_that_change_together_the_one_below_is_named(tmp_path):
    activate(tmp_path, "jax===0.1.1", "jaxlib==0.1.1", "fakenum==2.2", "addon==2.0")
    found = bisect("import addon", "assert fakenum.CODE < '2'", requires="addon")
    assert (found.component, found.requirement) == ("fakenum", "fakenum<2.0")


@thorough
def test_a_dependency_that_came_with_a_release_is_named():
    found = bisect("assert fakenum.CODE < '2'", good="0.1.0")
    assert answer(found) == ("0.2.2", "0.3.0", None, "fakenum", "fakenum<2.0")


@thorough
def test_every_release_gives_a_librarys_true_requirement_within_the_disk_limit(tmp_path):
    found = bisect(
        "import library",
        "assert jax.CODE >= '0.1.2'",
        "if jax.CODE == '0.2.1': os.abort()",
        every_release=True,
        requires="library",  # It is newer than every release, and claims to need 0.3.
        max_disk_gb=0.003,
    )
    assert found.requirement == "jax>=0.1.2,!=0.2.1"
    assert ["0.2.1", "bad", "SIGABRT"] in [line.split() for line in found.summary]
    assert 1 <= len(list(tmp_path.glob("cache/jaxwright-bisect/**/ballast"))) <= 2


@thorough
def test_a_hang_is_a_result_and_its_children_are_stopped():
    found = bisect(
        "if jax.CODE == '0.3.1':",
        "    if not os.fork(): time.sleep(3); open('survived', 'w')",
        "    time.sleep(600)",
        good="0.3.0",
        timeout=1.5,
    )
    assert answer(found) == ("0.3.0", "0.3.1", None, "jax", "jax<0.3.1")
    assert not Path("survived").exists()


@thorough
@pytest.mark.parametrize(
    ("measure", "line"),
    [
        ("time", "time.sleep(0.6 * is_bad)"),
        ("memory", "data = b'x' * (400_000_000 * is_bad)"),
        (r"cost=(\S+)", "print(f'cost={10 + is_bad}')"),
    ],
)
def test_each_measure(measure, line):
    assert len(b"x" * 500_000_000)  # The caller's own peak must not count.
    found = bisect("is_bad = jaxlib.CODE == '0.1.2'", line, bad="0.1.2", measure=measure)
    assert answer(found) == ("0.1.1", "0.1.2", "0.2.0", "jaxlib", "jax!=0.1.2")


@pytest.mark.parametrize("ending", ["os._exit(3)", "os.abort()", "os.kill(os.getpid(), 9)"])
def test_measuring_memory_hides_no_failure(ending):
    command = [sys.executable, "-c", f"import os; {ending}"]
    measured = subprocess.run(
        [sys.executable, "-I", peak_memory.__file__, *command], capture_output=True
    )
    assert measured.returncode == subprocess.run(command).returncode != 0
    assert b"peak memory" in measured.stdout


@thorough
def test_after_ctrl_c_verdicts_are_reused_until_an_imported_file_changes():
    Path("helper.py").write_text("")
    write(
        "import helper",
        "open('runs', 'a').write(jax.CODE + ' ')",
        "if jax.CODE == '0.1.1' and os.path.exists('wait'):",
        "    os.remove('wait'); time.sleep(60)",
        "sys.exit(jax.CODE == '0.1.2')",
    )

    def runs_until_interrupted():
        Path("runs").write_text("")
        Path("wait").touch()
        words = ["-m", "jaxwright", "bisect", "--good=0.1.0", "--bad=0.1.2", "--", *COMMAND]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "src")}
        # A shell's background job ignores SIGINT, and so would its children.
        command = ["env", "--default-signal=INT", sys.executable, *words]
        with subprocess.Popen(command, env=environment) as process:
            while Path("wait").exists() and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
        assert process.returncode == 130
        return Path("runs").read_text().split()

    assert runs_until_interrupted() == ["0.1.0", "0.1.2", "0.1.1"]
    assert runs_until_interrupted() == ["0.1.1"]
    Path("helper.py").write_text("changed = True")
    assert runs_until_interrupted() == ["0.1.0", "0.1.2", "0.1.1"]


@thorough
def test_cuda_flags_add_the_plugin_and_a_folder_can_be_required(tmp_path):
    path = release_index.wheel(tmp_path / "my wheels", "mine", "1", {"mine.py": ""})
    found = bisect("import mine", "assert jax.CODE < '0.3'", cuda_major_version=13, requires=path)
    assert found.first_bad == "0.3.0"  # The newest release has no plugin.
    assert found.runs[0].installed["jax-cuda13-pjrt"] == "0.3.0"


def slow(*values):
    return pytest.param(*values, marks=thorough)


@pytest.mark.parametrize(
    ("line", "flags", "said"),
    [
        ("", {}, "(?s)Both ends are good.*--every_release"),
        slow("", {"command": [sys.executable, "-c", ""]}, "never started the Python"),
        slow("", {"command": ["no-such-program"]}, "cannot be started"),
        slow("", {"command": ["python", "typo.py"]}, "can't open file"),
        slow("import flax", {}, "(?s)needs the module flax.*--requires"),
        slow("1 / 0", {}, "(?s)is not good.*Leave out --good"),
        slow("sys.exit(125)", {}, "cannot be tested"),
        slow("1 / 0", {"match": "Overflow"}, "does not fail as --match says"),
        slow("", {"measure": "cost=(.*)"}, "no number that matches"),
        slow("", {"bad": "0.2.5"}, "(?s)no release 0.2.5.*0.2.2 and 0.3.0"),
        slow("", {"requires": "absent"}, "no installable environment"),
        ("", {"command": []}, "needs a command"),
        ("", {"good": "new"}, "not a version"),
        ("", {"measure": "speed"}, "a pattern with a group"),
        ("", {"timeout": "nan"}, "must be above 0"),
        ("", {"requires": "./absent"}, "neither a requirement nor a path"),
        ("", {"json": "script.py"}, "would overwrite"),
        ("", {"jax_source": "."}, "not a Git checkout of JAX"),
    ],
)
def test_a_wrong_request_gets_a_clear_error(line, flags, said):
    with pytest.raises(api.UsageError, match=said):
        bisect(line, **{"good": "0.1.0", "bad": "0.1.1"} | flags)


@thorough
def test_a_jax_that_hides_the_release_on_trial_is_refused():
    Path("jax.py").touch()
    with pytest.raises(api.UsageError, match="and not the release on trial"):
        bisect()


def test_the_settings_of_a_build_do_not_reach_bisect():
    Path("jaxwright.toml").write_text(
        'jax_source = "absent"\npython_version = "3.2"\n'
        '[bisect]\ncommand = ["python", "-c", "pass"]\nbad = "0.0.1"\n'
    )
    with pytest.raises(api.UsageError, match=r"no release 0\.0\.1 of JAX for this machine"):
        api.bisect()
