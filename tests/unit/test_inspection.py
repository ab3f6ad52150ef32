"""The parts that `smoke` and `doctor` are made of."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_wheels import base_wheel, info_of, layered
from jaxwright.checks.doctor import loader_log
from jaxwright.checks.doctor.bisection import culprits_among
from jaxwright.checks.doctor.cuda_libraries import cudnn_version
from jaxwright.checks.inspection import xla_flags
from jaxwright.checks.inspection.prober import Prober, seconds_in
from jaxwright.checks.inspection.scheduler import Check, run_checks, select
from jaxwright.checks.report import CheckFailed
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.wheel import provenance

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
    assert xla_flags.meant_in(text)[: len(words)] == words


def test_a_file_of_flags_has_a_limit(tmp_path):
    (tmp_path / "flags").write_text("--a " * xla_flags.MAX_FILE_SIZE)
    with pytest.raises(OSError, match="larger than the limit"):
        xla_flags.text_of("flags")


def test_flags_write_to_our_folder_and_read_from_the_users():
    given = ["--xla_dump_to=d", "--xla_gpu_load_autotune_results_from=r", "--xla_dump_to="]
    assert list(xla_flags.writing_to(Path("/scratch"), given)) == [
        "--xla_dump_to=/scratch/xla_dump_to",
        f"--xla_gpu_load_autotune_results_from={Path.cwd()}/r",
        "--xla_dump_to=",
    ]


@given(st.permutations([f"--f{number}" for number in range(12)]), st.integers(0, 4))
def test_sifting_finds_every_bad_flag_and_one_of_a_bad_pair(words, count):
    bad, pair = {f"--f{number}" for number in range(count)}, {"--f10", "--f11"}

    faults = culprits_among(
        tuple(words), lambda some: "crash" * bool(bad & {*some} or pair <= {*some})
    )
    assert faults.keys() == bad | {max(pair, key=words.index)}


def test_no_flag_is_blamed_for_what_fails_without_any():
    assert culprits_among(("--a",), lambda _: "crash") is None


@pytest.mark.parametrize(
    "text",
    [
        "# a title\n--xla_a=1\n# --xla_off\n--xla_b='x #y'",
        "\ufeff--xla_a=1 \\\r\n  --xla_b='x #y' // --xla_off",
        "export XLA_FLAGS=\"--xla_a=1\" word --xla_b='x #y'",
    ],
)
def test_flags_that_xla_does_not_reach_are_found_but_not_those_in_comments(text):
    assert xla_flags.meant_in(text) == ["--xla_a=1", "--xla_b=x #y"]


@pytest.mark.parametrize("given", ["0", "-1", "nan", "soon", ""])
def test_a_time_limit_has_to_be_a_positive_number(given):
    with pytest.raises(UsageError, match="--timeout"):
        seconds_in(given, 60)


def test_a_wheel_lists_its_bases_files_however_often_it_is_layered(tmp_path):
    once = layered(base_wheel(tmp_path, "jax-cuda12-pjrt"), tmp_path / "once")
    for wheel in (once, layered(once, tmp_path / "twice")):
        names = provenance.base_files_in(info_of(wheel, provenance.BASE_FILES_NAME), "")
        expected = ["_upstream.py", "native.so", "version.py", "xla_cuda_plugin.so"]
        assert [Path(name).name for name in names] == expected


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
    details = [str(outcome) for outcome in run_checks(Context(), "fine", checks).values()]
    assert details == ["The check b.bad failed.", "no", "The check b.bad failed.", "fine"]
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
