"""Delivers a release: stamps the wheels, checks them, and only then fills the output folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxwright.checks.audit.budgets import Budgets, check_each_is_used
from jaxwright.checks.audit.suite import run_audit
from jaxwright.checks.report import ChecksFailedError, Report, Result
from jaxwright.delivery import publish
from jaxwright.delivery.deliver import Delivered, Execution
from jaxwright.delivery.release import attestation, checks, pages
from jaxwright.delivery.release.stamp import stamp
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.planning.plan import Plan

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

    with execution as built, context.scratch() as scratch:
        with console.step("Labelling the wheels"):
            stamped = stamp(plan, built, scratch)
        wheels = list(stamped.values())

        def stages() -> Iterator[Sequence[Result]]:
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
                console.say(f"\nrelease: {report.totals()}. {folder} is left as it was.")
                raise ChecksFailedError(report)

        files = sorted(file for wheel in wheels for file in (wheel.output, wheel.symbols) if file)
        texts = {
            publish.CHECKSUMS: pages.checksums(files),
            _PROVENANCE: attestation.statement(context, plan, built, files),
            _JUNIT: report.to_junit("jaxwright release"),
            _JSON: report.to_json(),
            "summary.md": pages.summary(wheels, report, [*plan.notes, *plan.warnings, *not_run]),
            **pages.index(wheel.output for wheel in wheels),
        }
        for name, text in texts.items():
            write_if_changed(scratch / name, text)
        with publish.locked(context, folder), console.step("Copying the release"):
            published = publish.publish(context, wheels, folder, {n: scratch / n for n in texts})

    listing = (f"  {name}" for name in (*(file.path.name for file in files), *_DESCRIPTIONS))
    console.say(f"\nrelease: {report.totals()}. In {folder}:", *listing)
    for note in not_run:
        console.note(note)
    return Delivered([(entry, folder / entry.file) for entry in published.built], report)
