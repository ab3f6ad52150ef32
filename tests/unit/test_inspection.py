"""The parts that `smoke` and `doctor` are made of."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxwright.checks.doctor import flags, loader_log
from jaxwright.checks.doctor.cuda_libraries import cudnn_version
from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.prober import Prober
from jaxwright.checks.inspection.scheduler import Check, run_checks, select
from jaxwright.checks.report import CheckFailed, CheckSkipped
from jaxwright.errors import UsageError
from jaxwright.host.context import Context

FLAGS = st.lists(st.builds("--{}={}".format, st.text("abc_", min_size=1), st.text("a'\" \n\\=-")))


@given(FLAGS)
def test_flags_survive_joining_and_splitting(words):
    assert xla_flags.split(xla_flags.join(words)) == (words, "")


@given(st.text("-a='\" \\\n"))
def test_any_text_splits_into_flags_and_a_rest(text):
    words, rest = xla_flags.split(text)
    assert all(word.startswith("-") for word in words)
    assert text.endswith(rest)
    assert not rest.startswith("-")


def test_a_file_of_flags_has_a_limit(tmp_path):
    (tmp_path / "flags").write_text("--a " * xla_flags.MAX_FILE_SIZE)
    with pytest.raises(OSError, match="larger than the limit"):
        xla_flags.text_of("flags")


def test_flags_write_to_our_folder_and_read_from_the_users():
    given = ["--xla_dump_to=d", "--xla_gpu_load_autotune_results_from=r", "--xla_dump_to="]
    assert list(xla_flags.writing_to(Path("/ours"), given)) == [
        "--xla_dump_to=/ours/xla_dump_to",
        f"--xla_gpu_load_autotune_results_from={Path.cwd()}/r",
        "--xla_dump_to=",
    ]


@given(st.permutations([f"--f{number}" for number in range(12)]), st.integers(0, 4))
def test_sifting_finds_every_bad_flag_and_one_of_a_bad_pair(words, count):
    bad, pair = {f"--f{number}" for number in range(count)}, {"--f10", "--f11"}

    def run(some):
        return flags.Trial("crash" * bool(bad & {*some} or pair <= {*some}), "")

    sound, faults = flags.sift(tuple(words), run)
    assert faults.keys() == bad | {max(pair, key=words.index)}
    assert list(sound) == [word for word in words if word not in faults]


def test_no_flag_is_blamed_for_what_fails_without_any():
    with pytest.raises(CheckSkipped):
        flags.sift(("--a",), lambda _: flags.Trial("crash", ""))


@given(st.lists(st.text("ab /.:=", min_size=1), min_size=1), st.lists(st.text()))
def test_the_loader_stops_at_the_last_file_that_it_tries(folders, noise):
    paths = [f"/{folder}/libx.so.1" for folder in folders]
    lines = ["  7:\tfind library=libx.so.1 [0]; searching"]
    lines += [
        *(f"  7:\t  trying file={path}" for path in paths),
        f"  7:\tcalling init: {paths[-1]}",
    ]
    log = loader_log.parse([*noise, *lines])
    assert log.tried == log.loaded == {"libx.so.1": paths[-1]}


def test_cudnn_changed_its_numbering_at_9():
    assert [str(cudnn_version(number)) for number in (8907, 91002)] == ["8.9.7", "9.10.2"]


def fail(_):
    raise CheckFailed("no")


def test_a_failure_holds_back_what_needs_it_in_any_lane():
    checks = [
        Check("a.late", str, ("b.held",)),
        Check("b.bad", fail, (), "b"),
        Check("b.held", str, ("b.bad",), "b"),
        Check("bb.free", str, ("unselected",), "b"),
    ]
    details = [result.detail for result in run_checks(Context(), "fine", checks)]
    assert details == ["b.bad failed", "no", "b.bad failed", "fine"]
    assert select(checks, ["b"]) == checks[1:3]
    with pytest.raises(UsageError, match="no check"):
        select(checks, ["b.ba"])


def test_an_error_in_one_lane_does_not_leave_the_others_waiting():
    with pytest.raises(ZeroDivisionError):
        run_checks(Context(), 0, [Check("a", str, ("b",)), Check("b", lambda zero: 1 / zero)])


@pytest.mark.processes
def test_the_calls_after_a_crash_get_a_new_process(tmp_path):
    (tmp_path / "crash.py").write_text("import os; print('last words', flush=True); os.abort()")
    (tmp_path / "late.py").write_text("import atexit, os; atexit.register(os.abort)")
    prober = Prober(Context(), [sys.executable, "-B"], tmp_path, 60, {"PYTHONPATH": str(tmp_path)})
    answers = prober.ask_each([("loading.module", name) for name in ("crash", "json", "late")])
    assert [answer.verdict and answer.verdict.detail for answer in answers] == [
        "Python was killed by SIGABRT\nlast words",
        None,
        "Python was killed by SIGABRT on its way out",
    ]
    assert answers[0].files[0] == str(tmp_path / "crash.py")
