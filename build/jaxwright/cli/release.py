"""The `release` command."""

import argparse
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxwright.audit.budgets import check_each_is_used, parse_budgets
from jaxwright.audit.suite import audit
from jaxwright.cli import dry_run
from jaxwright.cli.reporting import run_and_save
from jaxwright.console import Console
from jaxwright.errors import UsageError
from jaxwright.files import HashedFile, cache_folder, write_if_changed
from jaxwright.job import Job
from jaxwright.output import publish
from jaxwright.output.publish import Built
from jaxwright.release import attestation, matrix, pages, proving, sealing
from jaxwright.release.matrix import Matrix, Pass, WheelSet
from jaxwright.report import Report, Result
from jaxwright.smoke.install import find_interpreter
from jaxwright.tools import executable_named

_SUMS, _PROVENANCE = "SHA256SUMS", "provenance.intoto.json"
_JUNIT, _JSON, _SUMMARY = "junit.xml", "report.json", "summary.md"


def run(args: argparse.Namespace, console: Console) -> int:
    for flag in ("editable", "configure_only", "install"):
        if getattr(args, flag) not in (None, False):
            raise UsageError(f"`release` does not take --{flag}.")
    passes = matrix.passes(args)
    if not args.dry_run:
        return run_and_save(args, lambda: _release(console, args, passes))
    for one in passes:
        with one.job(console) as job:
            for line in (*dry_run.lines(job, args), ""):
                console.say(line)
    console.say("Each wheel is built once. Then all are audited, and each set is smoke-tested.")
    return 0


def _release(console: Console, args: argparse.Namespace, passes: Sequence[Pass]) -> Report:
    folder, budgets = args.output_path, parse_budgets(args.budget)
    sets: dict[str, WheelSet] = {}
    for one in passes:  # A mistake in the last pass should not wait for the first to build.
        with one.job(console) as job:
            job.check_output_folder()
            wheels = WheelSet.of(job.plan)
            sets[wheels.label] = wheels
    check_each_is_used(budgets, (name for wheels in sets.values() for name, _ in wheels.keys))
    names = (_SUMS, _PROVENANCE, _JUNIT, _JSON, _SUMMARY, "simple/index.html")
    publish.check_names_are_free(folder, names)
    pythons = {label: _interpreter(console, args, wheels) for label, wheels in sets.items()}

    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_folder()) as temporary:
        scratch = Path(temporary)
        built = Matrix(scratch / "built")
        inputs: list[attestation.Resource] = []
        for one in passes:
            with one.job(console) as job:
                built.add(job)
                inputs += attestation.inputs_of(job)
        with console.step("Labelling the wheels"):
            sealed = sealing.seal(built, scratch / "sealed")

        def stages() -> Iterator[Sequence[Result]]:
            yield audit(console, [wheel.output.path for wheel in sealed.values()], budgets).results
            for label, wheels in sets.items():
                if isinstance(python := pythons[label], str):
                    yield [Result(f"{label}.smoke", "skip", python)]
                else:
                    yield list(proving.smoke_results(console, wheels, sealed, python, args.device))
            if args.verify_reproducible:
                yield _build_again(console, passes, built, scratch)

        report = Report(())
        for results in stages():
            report = Report((*report.results, *results))
            if report.exit_status:
                console.say(f"\nrelease: {report.totals()}. {folder} is left as it was.")
                return report

        notes = [note for plan in built.plans for note in (*plan.notes, *plan.warnings)]
        notes += [f"{label}: {why}." for label, why in pythons.items() if isinstance(why, str)]
        texts = _texts(list(sealed.values()), report, notes, inputs, args.argv, job)
        _fill(console, folder, list(sealed.values()), texts, scratch / "pages")
    console.say(f"\nrelease: {report.totals()}. In {folder}:")
    files = (file for wheel in sealed.values() for file in (wheel.output, wheel.symbols) if file)
    for name in (*(file.path.name for file in files), *names):
        console.say(f"  {name}")
    for label, why in pythons.items():
        if isinstance(why, str):
            console.note(f"{label}: {why}.")
    return report


def _interpreter(console: Console, args: argparse.Namespace, wheels: WheelSet) -> Path | str:
    """The Python to smoke-test with, or why there is to be no test."""
    if why := proving.why_not_run(wheels, is_wanted=args.smoke is not False):
        if args.device == "gpu":
            raise UsageError(f"--device=gpu cannot be met: {wheels.label} would be {why}.")
        return why
    given = [executable_named(args.python_bin_path, "")] if args.python_bin_path else []
    if found := find_interpreter(console, wheels.plan.python, given):
        return found
    raise UsageError(
        f"There is no Python {wheels.plan.python} here to smoke-test its wheels with.",
        f"Put python{wheels.plan.python} on PATH. --nosmoke releases wheels that were never run.",
    )


def _build_again(
    console: Console, passes: Sequence[Pass], first: Matrix, scratch: Path
) -> Sequence[Result]:
    console.say("\nBuilding again, with every cache off:")
    second = Matrix(scratch / "again")
    for one in passes:
        with one.job(console) as job:
            job.forget_caches(scratch / "bazel")
            second.add(job)
    report = Report(tuple(proving.compare(first, second)))
    report.show(console, "reproducible")
    return report.results


def _texts(
    wheels: Sequence[Built],
    report: Report,
    notes: Sequence[str],
    inputs: Sequence[attestation.Resource],
    argv: Sequence[str],
    job: Job,
) -> dict[str, str]:
    files: list[HashedFile] = sorted(f for w in wheels for f in (w.output, w.symbols) if f)
    return {
        _SUMS: pages.checksums(files),
        _PROVENANCE: attestation.statement(files, inputs, argv, job),
        _JUNIT: report.to_junit("jaxwright release"),
        _JSON: report.to_json(),
        _SUMMARY: pages.summary(wheels, report, notes),
        **pages.index(wheel.output for wheel in wheels),
    }


def _fill(
    console: Console, folder: Path, wheels: Sequence[Built], texts: Mapping[str, str], scratch: Path
) -> None:
    for name, text in texts.items():
        write_if_changed(scratch / name, text)
    with publish.reserved(console, folder), console.step("Copying the release"):
        publish.publish(console, wheels, folder, {name: scratch / name for name in texts})
