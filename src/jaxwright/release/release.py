"""Delivers a release: stamps the wheels, checks them, and only then fills the output folder."""

import contextlib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxwright.checks.audit.budgets import Budgets, check_each_is_used
from jaxwright.checks.audit.suite import run_audit
from jaxwright.checks.report import CheckResult, ChecksFailedError, Report
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.jax_wheels.plan import Plan
from jaxwright.pipeline import publish
from jaxwright.pipeline.deliver import Delivered, Execution
from jaxwright.release import attestation, checks, pages, stamp
from jaxwright.release.index import store
from jaxwright.release.index.recipes import Recipe
from jaxwright.release.indexing import PendingRelease
from jaxwright.wheel.info import WheelInfo

_PROVENANCE, _JUNIT, _JSON = "provenance.intoto.json", "junit.xml", "report.json"
_DESCRIPTIONS = (publish.CHECKSUMS, _PROVENANCE, _JUNIT, _JSON, "summary.md", "simple/index.html")


@dataclass(frozen=True)
class ReleaseChecks:
    budgets: Budgets
    device: str
    #: Builds the wheels again with no caches, if they are to be compared.
    second_execution: Execution | None


def deliver_release(
    context: Context, plan: Plan, execution: Execution, wanted: ReleaseChecks
) -> Delivered:
    folder, console = plan.request.output_path, context.console
    check_each_is_used(wanted.budgets, (key.name for key in plan.recipes))
    publish.check_names_are_free(folder, _DESCRIPTIONS)
    pythons = {
        one.label: checks.smoke_python(context, plan, one, wanted.device) for one in plan.sets
    }
    not_run = [f"{label}: {why}." for label, why in pythons.items() if isinstance(why, str)]

    index = store.opened(context, plan.request.index) if plan.request.index else None
    with (
        execution as built,
        context.scratch() as scratch,
        index or contextlib.nullcontext() as held,
    ):
        with console.step("Labelling the wheels"):
            found = {key: WheelInfo.of(wheel.output.path) for key, wheel in built.wheels.items()}
            if addition := held and PendingRelease.of(held, plan, built, found, scratch):
                stamped = addition.wheels
            else:
                stamped = stamp.stamp(
                    plan, built, found, stamp.plain_versions(plan, found), scratch
                )
        for warning in addition.warnings() if addition else ():
            console.warn(warning)
        recipes = addition.recipes(plan.request.index_url) if addition else []
        wheels = list(stamped.values())

        def stages() -> Iterator[Sequence[CheckResult]]:
            yield run_audit(context, [wheel.output.path for wheel in wheels], wanted.budgets).checks
            for one in plan.sets:
                yield checks.smoke(context, one, stamped, pythons[one.label], wanted.device)
            if wanted.second_execution:
                console.say("\nBuilding again, with every cache off:")
                with wanted.second_execution as again:
                    yield checks.reproducible(context, built, again)

        report = Report(())
        for results in stages():
            report = Report((*report.checks, *results))
            if report.exit_status:
                left = (
                    f"{folder} and the index are left as they were"
                    if held
                    else f"{folder} is left as it was"
                )
                console.say(f"\nrelease: {report.totals()}. {left}.")
                raise ChecksFailedError(report)

        files = [file for wheel in wheels for file in (wheel.output, wheel.symbols) if file]
        files.sort(key=lambda file: file.path.name)
        notes = [*console.notes, *console.warnings, *not_run]
        texts = {
            publish.CHECKSUMS: pages.checksums(files),
            _PROVENANCE: attestation.statement(context, plan, built, files),
            _JUNIT: report.to_junit("jaxwright release"),
            _JSON: report.to_json(),
            "summary.md": pages.summary(wheels, report, notes, recipes),
            **pages.index(wheel.output for wheel in wheels),
        }
        for name, text in texts.items():
            write_if_changed(scratch / name, text)
        if addition:
            kept = {name: scratch / name for name in texts if "/" not in name}
            _add(context, addition, kept | {file.path.name: file.path for file in files})
        with publish.locked(context, folder), console.step("Copying the release"):
            published = publish.publish(context, wheels, folder, {n: scratch / n for n in texts})

    listing = (f"  {name}" for name in (*(file.path.name for file in files), *_DESCRIPTIONS))
    console.say(f"\nrelease: {report.totals()}. In {folder}:", *listing)
    for note in not_run:
        console.note(note)
    if addition:
        console.say(*_outcome(addition, recipes))
    return Delivered([(entry, folder / entry.file) for entry in published.built], report)


def _add(context: Context, addition: PendingRelease, files: Mapping[str, Path]) -> None:
    if addition.is_new:
        with context.console.step("Adding the release to the index"):
            addition.index.add(addition.release, files)


def _outcome(addition: PendingRelease, recipes: Sequence[Recipe]) -> Iterator[str]:
    version, folder = addition.release.version, addition.index.folder
    if addition.is_new:
        yield f"\nAdded {version} to the index in {folder}."
    else:
        yield f"\nThe index in {folder} has these contents as {version}. Nothing was added."
    for recipe in recipes:
        yield from ("", f"{recipe.purpose}:", textwrap.indent(recipe.text, "  "))
