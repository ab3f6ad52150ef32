"""`jaxwright.toml` and `[tool.jaxwright]`."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fake_executor
from jaxwright import api
from jaxwright.bazel.workspace import BUNDLED_LOCKS
from jaxwright.cli import main
from jaxwright.cli.arguments import parse
from jaxwright.downloads import releases
from jaxwright.downloads.locks import Locks
from jaxwright.request.fields import Flag
from jaxwright.request.flags import COMMANDS
from jaxwright.request.settings import merge_settings

SAMPLE = Path(__file__).parent / "stored/schema-1/jaxwright.toml"
IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def write(text, name="jaxwright.toml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(name).absolute()


def flags(*argv):
    keywords = merge_settings(*parse(argv))
    keywords.pop("settings", None)
    return keywords


def test_a_build_follows_the_file_and_names_it(monkeypatch, capsys):
    fake_executor.install(monkeypatch.setattr)
    file = write('output-path = "out"\nversion_suffix = "+team"\nindex = "site"')
    assert main([]) == 0
    assert f"Settings: {file} (`build` takes no index)" in capsys.readouterr().out
    assert [path.name.split("-")[1][-5:] for path in Path("out").glob("*.whl")] == ["+team"]
    assert api.build().wheels[0].version.endswith("+team")
    assert "+jw" in api.build(settings="").wheels[0].version


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_of_every_command_is_a_key(command):
    fields = [f for f in dataclasses.fields(COMMANDS[command]) if f.metadata]
    wanted = {
        field.name: True if flag.kind == "switch" else (flag.choices or "x")[-1]
        for field in fields
        if (flag := field.metadata[Flag]) and field.name != "settings"
    }
    write(f"[{command}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in wanted.items()))
    assert flags(command) == wanted


@pytest.mark.parametrize(
    ("text", "argv", "expected"),
    [
        ("strip = true", "--nostrip", {"strip": False}),
        ("overlay = ['a', 'b']", "--overlay=c", {"overlay": ["c"]}),
        ("overlay = ['a', 'b']", "--overlay=", {}),
        ("nightly_index = 'file:///x'", "--nightly_index=", {"nightly_index": ""}),
        ("version_suffix = '+a'", "--release", {"release": True}),
        ("enable_cuda = true", "--wheels=jaxlib", {"wheels": ["jaxlib"]}),
        ("strip = true\n[build]\nstrip = false", "", {"strip": False}),
        ("strip = true\n[build]\nstrip = false", "release", {"strip": True}),
        ("cuda_major_version = [12, 13]", "release", {"cuda_major_version": ["12", "13"]}),
        ("wheels = 'jaxlib'\nbase_version = '0.11.2'", "smoke", {}),
        ("output_path = 'out'", "audit", {"wheels": "out"}),
        ("output_path = 'out'", "smoke --python=p", {"python": "p"}),
        ("base_version = '0.11.2'", "lock", {"version": "0.11.2"}),
        ("base_version = '0.11.2'\nname = 'n'", "kernels k", {"folder": "k", "name": "n"}),
        ("name = 'n'", "kernels --install k", {"folder": "k", "name": "n", "install": True}),
        ("strip = true", "--settings=", {}),
    ],
)
def test_which_value_wins(text, argv, expected):
    write(text)
    assert flags(*argv.split()) == expected


def test_paths_are_relative_to_the_file(tmp_path):
    write("", "team/env/pyvenv.cfg")
    file = write(
        """overlay = ["a", "~/b", "/c"]\ninstall = "env"\nbazel_path = "sh"\nversion_suffix = "+a"
        jax_source = "https://example.invalid/jax@main"\noffline = true""",
        "team/other.toml",
    )
    assert flags(f"--settings={file}") == {
        "overlay": [f"{tmp_path}/team/a", f"{tmp_path}/b", "/c"],
        "install": f"{tmp_path}/team/env",
        "bazel_path": "sh",
        "version_suffix": "+a",
        "jax_source": "https://example.invalid/jax@main",
        "offline": True,
    }


def test_the_file_is_found_from_anywhere_in_its_repository(tmp_path, monkeypatch, capsys):
    write("[tool.jaxwright]\noverlay = 'a'", "pyproject.toml")
    write("not TOML, and not ours", "sub/pyproject.toml")
    monkeypatch.chdir("sub")
    assert flags() == {}
    (tmp_path / ".git").mkdir()
    assert flags() == {"overlay": f"{tmp_path}/a"}
    write("strip = true", tmp_path / "jaxwright.toml")
    assert flags() == {"strip": True}
    assert main(["--dry_run"]) == 0
    assert "pyproject.toml is not read" in capsys.readouterr().err


def test_a_file_as_windows_saves_it():
    write("\ufeffstrip = true\r\noverlay = [\r\n'é',\r\n]")
    assert flags() == {"strip": True, "overlay": ["é"]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("overlays = ['a']", "unknown key 'overlays'. Did you mean overlay?"),
        ("[relase]\nindex = 'a'", "unknown table [relase]. Did you mean release?"),
        ("[release]\nindx = 'a'", "'indx' in [release]. Did you mean index?"),
        ("[build]\nindex = 'a'", "It belongs in [release]"),
        ("[tool.jaxwright]\nstrip = true", "belong at the top"),
        ("python_version = 3.10", "takes text in quotes"),
        ("strip = 'yes'", "strip takes true or false"),
        ("output_path = true", "takes text in quotes"),
        ("output_path = ['a', 'b']", "takes text in quotes, not"),
        ('output_path = "a\\u0000"', "takes text in quotes"),
        ("target_cpu_features = 'fast'", "'release' or 'native'"),
        ("base-version = '1'\nbase_version = '2'", "given twice"),
        ("schema = 2", "Upgrade jaxwright"),
        ("strip = ", "jaxwright.toml: Invalid value"),
        ("strip = true".encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (2 << 20), "at most 1 MiB"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_wrong_file_is_refused(text, said, capsys):
    write(text)
    assert main(["--dry_run"]) == 2
    assert said in capsys.readouterr().err


def test_what_neither_gives_is_still_required(capsys):
    write("[plugin]\nlibrary = 'k'")
    assert (main(["plugin"]), main(["--settings=missing.toml"])) == (2, 2)
    errors = capsys.readouterr().err
    assert "required: --name." in errors
    assert "missing.toml" in errors


VALUES = st.recursive(
    st.booleans() | st.integers(-9, 99) | st.floats(0, 9) | st.text("a/~.=+ 1\\é", max_size=4),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
KEYS = sorted({f.name for f in dataclasses.fields(COMMANDS["release"]) if f.metadata})


@IN_ONE_FOLDER
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_values_give_flags_or_an_error_that_names_the_file(table):
    write("".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()))
    try:
        outcome = flags("release")
    except api.UsageError as error:
        outcome = error.message
    assert "jaxwright.toml: " in outcome or outcome.keys() == table.keys()


def test_locks_are_kept_and_read_beside_the_file(monkeypatch, tmp_path):
    renamed = (BUNDLED_LOCKS / "jax-0.10.2.json").read_text().replace("0.10.2", "0.10.1")
    lock = Locks.read([write(renamed, "index/jax-0.10.1.json").parent]).release("0.10.1")
    monkeypatch.setattr(releases, "look_up", lambda context, version: lock)
    file = write("base_version = '0.10.1'\npython_version = '3.11'", "team/jaxwright.toml")
    with pytest.raises(api.UsageError, match="no base for jaxlib"):
        api.plan(settings=file)
    assert api.lock(settings=file) == [tmp_path / "team/jaxwright-locks/jax-0.10.1.json"]
    assert "release 0.10.1" in api.plan(settings=file).text


def test_the_stored_sample():
    shutil.copy(SAMPLE, ".")
    assert flags("release") == {
        "base_version": "0.10.2",
        "overlay": ["changes"],
        "enable_cuda": True,
        "python_version": ["3.11", "3.12"],
        "index": "site",
    }
