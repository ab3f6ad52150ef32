"""The search and the judges, on simulated releases whose truth is known."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.version import Version

from jaxwright.bisect import probe, report, requirement, stack, switches
from jaxwright.bisect.builds import Build, Release
from jaxwright.bisect.findings import Findings
from jaxwright.bisect.investigation import InconclusiveError, Investigation
from jaxwright.bisect.judge import FailureJudge
from jaxwright.bisect.measuring import MeasureJudge
from jaxwright.bisect.outcome import Outcome, symptom_of
from jaxwright.bisect.request import BisectRequest
from jaxwright.bisect.search import smallest
from jaxwright.errors import JaxwrightError
from jaxwright.host.console import Console
from jaxwright.host.process import ProcessResult

SYMPTOMS = {
    ".": "",
    "X": "ValueError at s.py:1",
    "o": "ValueError at s.py:2",
    "?": "exit status 125",
}


def search(behave, count, good, bad, measure="", every_release=False):
    """`behave` gives the symptom, or the measurement, of a run on release N.0, from N."""
    runs, history = [], defaultdict(list)

    def run(build, limit=None):
        result = behave(build.release.version.major)
        history[build].append(Outcome(measurement=result) if measure else Outcome(result))
        runs.append(build)
        return history[build][-1]

    trials = SimpleNamespace(
        run=run,
        history=history,
        active=None,
        installed=lambda build: {},
        request=BisectRequest(("x",), measure=measure, workaround_seconds=0),
        context=SimpleNamespace(console=Console(quiet=True), nightly_index=""),
    )
    builds = [Build(Release(Version(f"{n}.0"), Version("0"))) for n in range(count)]
    judge = (MeasureJudge if measure else FailureJudge)(trials)
    found = Findings("3", runs=runs)
    one = Investigation(
        judge, builds, None if good is None else builds[good], builds[bad], None, found
    )
    one.try_every_release() if every_release else one.search()
    return found


def on(row, good, bad, **more):
    return search(lambda n: SYMPTOMS[row[n]], len(row), good, bad, **more)


@given(st.integers(1, 30), st.integers(1, 12), st.integers(0, 12), st.data())
def test_the_boundary_and_the_fix_take_few_releases(before, broken, after, data):
    bad = before + data.draw(st.integers(0, broken - 1))
    good = data.draw(st.none() | st.integers(0, before - 1))
    found = on("." * before + "X" * broken + "." * after, good, bad)
    fixed = f"{before + broken}.0" if after else None
    assert (found.last_good, found.first_bad) == (f"{before - 1}.0", f"{before}.0")
    assert (found.fixed_in, len(set(found.runs)) <= 17) == (fixed, True)


@pytest.mark.parametrize(
    ("row", "good", "bad", "expected"),
    [
        ("ooooooooo.XXXXXXX.", None, 16, ("9.0", "10.0", None, "17.0")),  # Before an API exists.
        ("ooo.XX", 0, 5, ("3.0", "4.0", None, None)),
        ("..?o.Xo.", 0, 5, ("4.0", "5.0", None, "7.0")),
        (".?oX.", 0, 3, ("0.0", None, ["1.0", "2.0", "3.0"], "4.0")),
        ("XXXXXXX..", None, 3, (None, None, None, "7.0")),
        ("XXXXXXX..", 8, 1, (None, None, None, "7.0")),
    ],
)
def test_other_failures_are_skips(row, good, bad, expected):
    found = on(row, good, bad)
    assert (found.last_good, found.first_bad, found.suspects, found.fixed_in) == expected


def test_a_long_stretch_of_skips_is_not_tried_in_full():
    found = on("." * 100 + "?" * 300 + "X" * 100, 0, 499)
    assert (found.last_good, found.suspects[-1]) == ("99.0", "400.0")
    assert len(set(found.runs)) < 30


def test_every_release_leaves_out_all_that_fail_but_not_those_that_cannot_be_tested():
    assert on("oo.?.X.X", None, 7, every_release=True).requirement == "jax>=2.0,!=5.0,<7.0"


def outcomes(behave, good=0, **more):
    """Return the first bad release that each of many searches names, if any."""
    named = []
    for seed in range(60):
        dice = random.Random(seed)
        try:
            found = search(lambda n, dice=dice: behave(n, dice), 16, good, 15, **more)
            named.append(found.first_bad or found.fixed_in)
        except JaxwrightError:
            named.append(None)
    return named


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("good", [0, None])
def test_a_script_that_fails_at_random_names_no_release(rate, good):
    assert set(outcomes(lambda n, dice: "SIGTERM" * (dice.random() < rate), good)) == {None}


@pytest.mark.parametrize("rate", [0.4, 0.8])
def test_a_race_in_the_bad_releases_is_found(rate):
    named = outcomes(lambda n, dice: "SIGTERM" * (n >= 6 and dice.random() < rate))
    assert set(named) <= {"6.0", None}
    assert named.count("6.0") > 50


@pytest.mark.parametrize("good", [0, None])
@pytest.mark.parametrize(
    "noise", [lambda dice: dice.lognormvariate(0, 0.3), lambda dice: dice.choice([1, 10])]
)
def test_noise_names_no_release(noise, good):
    assert set(outcomes(lambda n, dice: noise(dice), good, measure="time")) == {None}


@pytest.mark.parametrize("good", [0, None])
@pytest.mark.parametrize(("ratio", "noise"), [(1.4, 0.05), (3, 0.2), (1000, 0.5)])
def test_a_slowdown_is_found_through_noise(ratio, noise, good):
    def seconds(n, dice):
        return (ratio if n >= 6 else 1) * dice.lognormvariate(0, noise)

    named = outcomes(seconds, good, measure="time")
    assert set(named) <= {"6.0", None}
    assert named.count("6.0") > 55


def test_a_gradual_slowdown_names_no_release():
    with pytest.raises(InconclusiveError, match="may be gradual"):
        search(lambda n: 1.03**n, 30, 0, 29, measure="time")


@given(st.integers(1, 20), st.sets(st.integers(0, 19), min_size=1, max_size=3))
def test_a_group_shrinks_to_what_is_needed(count, needed):
    items = sorted({*range(count), *needed})
    assert smallest(items, lambda some: needed <= set(some)) == sorted(needed)


@given(st.dictionaries(st.from_regex(r"[01]\.[0-2]\.[0-2]", fullmatch=True), st.booleans()))
def test_a_requirement_allows_exactly_the_releases_that_pass(passes):
    known = sorted(map(Version, passes))
    text = requirement.avoiding("jax", [v for v in known if not passes[str(v)]], known)
    assert {v: bool(text) and v in Requirement(text).specifier for v in passes} == passes


def test_an_exception_is_known_by_its_type_and_the_users_line():
    def symptom(kind, line):
        frames = f'  File "/me/s.py", line {line}, in f\n  File "/env/jax/a.py", line 9, in g\n'
        output = f"Traceback (most recent call last):\n{frames}{kind}: text"
        return symptom_of(ProcessResult(1, output), lambda file: file.startswith("/me"))

    assert symptom("jaxlib.xla_extension.XlaRuntimeError", 3) == "JaxRuntimeError at s.py:3"
    assert symptom("jax.errors.JaxRuntimeError", 4) == "JaxRuntimeError at s.py:4"


def test_changed_and_new_settings_come_first_and_none_writes_files():
    kinds, flag = ["KIND_A", "KIND_B"], (True, [False, True])
    good = {"xla_cpu_kinds": (["KIND_A"], kinds), "jax_old": flag, "xla_dump_it": (False, [])}
    bad = good | dict.fromkeys(["jax_new", "xla_dump_it", "jax_enable_pgle", "xla_gpu_new"], flag)
    ranked = switches.rank(bad | {"xla_cpu_kinds": (kinds, kinds)}, good, "cpu")
    assert [[f"{s.name}={s.value}" for s in tier] for tier in ranked] == [
        ["xla_cpu_kinds=-b"],
        ["jax_new=false"],
        ["xla_cpu_kinds=-a", "xla_cpu_kinds="],
        ["jax_old=false"],
        [],
    ]
    assert switches.variables_for([*ranked[0], *ranked[1]], {"XLA_FLAGS": "--mine"}) == {
        "XLA_FLAGS": "--mine --xla_cpu_kinds=-b",
        "JAX_NEW": "false",
    }


@given(st.binary())
def test_the_schema_ends_where_other_bytes_begin(rest):
    assert probe.fields_of(b"\x08\x96\x01\x12\x02hi\x00" + rest) == {1: [150], 2: [b"hi"]}
    probe.fields_of(rest)


def test_frames_lose_their_addresses_and_folders():
    output = (
        "#0  the script's own line\nThread 5 received signal SIGSEGV\n"
        "#0  0x00007f01 in xla::Run(int) const () from /home/me/jaxlib/libjax.so\n"
        "#1  start (arg=...) at ./nptl/create.c:442\n#2  0x00007f02 in ?? ()\n"
    )
    assert stack.frames_in(output) == [
        "xla::Run(int) const in libjax.so",
        "start in create.c:442",
        "??",
    ]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("no file /data/acme corp/x/in.npy here", "no file in.npy here"),
        ("'~/work/a.py' or C:\\Users\\me\\b.py", "'a.py' or b.py"),
        ("GET https://me:pw@wiki.acme.example/a?b=c failed", "GET URL failed"),
        ("hf_abcdefghijklmnop and DB_PASSWORD=x", "**** and DB_PASSWORD=****"),
        ("f32[3]/2 and/or KeyError: jax!=0.1.0", "f32[3]/2 and/or KeyError: jax!=0.1.0"),
    ],
)
def test_the_report_has_no_paths_or_secrets(text, left):
    assert report.Scrubber({}, ["python", "/data/acme corp/run.py"])(text) == left
