"""Delivers a release: labels the wheels, checks them, and only then publishes them."""

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxwright.checks.audit.budgets import check_each_is_used
from jaxwright.checks.audit.suite import run_audit
from jaxwright.checks.report import CheckResult, Report
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed
from jaxwright.jax_wheels import kind
from jaxwright.jax_wheels.execute import JaxBuilt
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.pipeline import publish
from jaxwright.pipeline.built import Built
from jaxwright.pipeline.steps import Delivered
from jaxwright.release import attestation, checks, indexing, pages, publishing, stamp
from jaxwright.release.index import labels, store
from jaxwright.release.index.recipes import Recipe
from jaxwright.release.index.records import Release
from jaxwright.release.publishing import PendingRelease
from jaxwright.release.request import ReleaseRequest
from jaxwright.release.upload import HostedIndex, Upload

_PROVENANCE, _JUNIT, _JSON = "provenance.intoto.json", "junit.xml", "report.json"
_DESCRIPTIONS = (publish.CHECKSUMS, _PROVENANCE, _JUNIT, _JSON, "summary.md", "simple/index.html")


def earlier_releases(context: Context, request: ReleaseRequest) -> list[Release]:
    """Return what users have been given already. It decides which wheels a release must replace."""
    if hosted := _hosted(context, request):
        return hosted.releases()
    return store.releases_in(request.index) if request.index else []


def _hosted(context: Context, request: ReleaseRequest) -> HostedIndex | None:
    if request.upload_url and request.index_url:
        return HostedIndex(context, request.upload_url, request.index_url)
    return None


class ToRelease:
    """A `Delivery`. Each step leaves what the later ones need in an attribute."""

    def __init__(
        self, context: Context, request: ReleaseRequest, plan: JaxPlan, earlier: Sequence[Release]
    ) -> None:
        self.context, self.request, self.plan, self.earlier = context, request, plan, earlier
        self.pending: PendingRelease | None = None
        self.recipes: Sequence[Recipe] = []

    def check_destination(self) -> None:
        context, request, plan = self.context, self.request, self.plan
        publish.check_folder(plan.output_path, plan.base_files, plan.packed_folders)
        if request.index:
            store.check_folder(request.index, plan.output_path)
        if request.index and request.index_url and not (context.offline or request.dry_run):
            indexing.check_is_whole(context, request.index, request.index_url)
        base_version = publishing.base_version_of(plan)
        if base_version and (request.index or request.upload_url):
            if version := plan.sets[0].version:
                labels.check_order(self.earlier, version, base_version)
            has_cuda = any(one.machine.has_cuda for one in plan.sets)
            if has_cuda and not request.given.keys() & {"wheels", "enable_cuda"}:
                names = [*(key.name for key in plan.wheels), *plan.left_out]
                labels.refuse_dropping_cuda(self.earlier, base_version, names)
        publish.check_names_are_free(plan.output_path, _DESCRIPTIONS)
        check_each_is_used(request.budgets, (key.name for key in plan.wheels))
        self.pythons = {
            one.label: checks.smoke_python(context, plan, one, request.device)
            for one in plan.sets
            if not request.dry_run
        }

    def describe(self) -> Iterator[str]:
        yield "\nEach wheel is built once. All are audited, and each set is smoke-tested."
        if self.request.index:
            yield f"\nThe release is then added to {self.request.index}, unless that has it."
        if self.request.upload_url:
            yield f"\nThe release is then uploaded to {self.request.upload_url}."

    def stage(self, built: Built, held: contextlib.ExitStack) -> Built:
        assert isinstance(built, JaxBuilt)
        context, plan, folder = self.context, self.plan, self.request.index
        self.built, self.scratch = built, held.enter_context(context.scratch())
        index = held.enter_context(store.opened(context, folder)) if folder else None
        with context.console.step("Labelling the wheels"):
            if index:
                url = self.request.index_url
                self.pending = indexing.Addition.of(context, index, url, plan, built, self.scratch)
            elif hosted := _hosted(context, self.request):
                self.pending = Upload.of(hosted, plan, built, self.scratch)
            else:
                found = stamp.read(built)
                versions = stamp.plain_versions(plan, found)
                return replace(
                    built, wheels=stamp.stamp(plan, built, found, versions, self.scratch)
                )
        for warning in self.pending.warnings():
            context.console.warn(warning)
        self.recipes = self.pending.recipes()
        return replace(built, wheels=dict(self.pending.wheels))

    def check(self, staged: Built) -> Report:
        report = Report(())
        for results in self._checks(staged):
            report = Report((*report.checks, *results))
            if report.exit_status:
                self.context.console.say(f"\nrelease: {report.totals()}.")
                break
        return report

    def _checks(self, staged: Built) -> Iterator[Sequence[CheckResult]]:
        context, request = self.context, self.request
        yield run_audit(context, [*staged.paths.values()], request.budgets, for_pypi=False).checks
        for one in self.plan.sets:
            yield checks.smoke(context, one, staged.wheels, self.pythons[one.label], request.device)
        if request.tests:
            for one in self.plan.sets:
                yield checks.own_tests(
                    context, self.plan, one, staged.wheels, request.tests, request.device
                )
        if request.verify_reproducible:
            context.console.say("\nBuilding again, with every cache off:")
            with kind.build(context, self.plan, uncached=True) as again:
                yield checks.reproducible(context, self.built, again)

    def publish(
        self, staged: Built, report: Report | None, held: contextlib.ExitStack
    ) -> Delivered:
        assert report is not None
        context, console, folder = self.context, self.context.console, self.plan.output_path
        wheels = list(staged.wheels.values())
        files = [file for wheel in wheels for file in (wheel.output, wheel.symbols) if file]
        files.sort(key=lambda file: file.path.name)
        caveats = [
            f"{label}: {why}." for label, why in self.pythons.items() if isinstance(why, str)
        ]
        caveats += [
            f"{one.label}: run under an emulator, and not on an Arm machine."
            for one in self.plan.sets
            if one.machine.is_emulated and self.plan.smoke
        ]
        notes = [*console.notes, *console.warnings, *caveats]
        texts = {
            publish.CHECKSUMS: pages.checksums(files),
            _PROVENANCE: attestation.statement(context, self.request, self.plan, self.built, files),
            _JUNIT: report.to_junit("jaxwright release"),
            _JSON: report.to_json(),
            "summary.md": pages.summary(wheels, report, notes, self.recipes),
            **pages.index(wheel.output for wheel in wheels),
        }
        descriptions = {name: self.scratch / name for name in texts}
        for name, text in texts.items():
            write_if_changed(descriptions[name], text)
        self.files = {name: path for name, path in descriptions.items() if "/" not in name}
        self.files |= {file.path.name: file.path for file in files}
        with publish.locked(context, folder), console.step("Copying the release"):
            published = publish.publish(context, wheels, folder, descriptions)
        listing = [*(f"  {file.path.name}" for file in files), f"  {', '.join(_DESCRIPTIONS)}"]
        console.say(f"\nrelease: {report.totals()}. In {folder}:", *listing)
        for note in caveats:
            console.note(note)
        return [(entry, folder / entry.file) for entry in published.built]

    def finish(self, staged: Built, report: Report | None) -> None:
        if self.pending:
            self.context.console.say("\n" + self.pending.add(self.files))
        for recipe in self.recipes:
            self.context.console.say("", f"{recipe.purpose}:", textwrap.indent(recipe.text, "  "))
