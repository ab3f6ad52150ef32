"""Delivers wheels to the output folder or to editable folders, and then to an environment."""

# What only some builds do is imported there: a build that has nothing to do is mostly imports.
import contextlib
from collections.abc import Mapping
from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.host.context import Context
from jaxwright.pipeline import manifest, publish, summary
from jaxwright.pipeline.built import Built
from jaxwright.pipeline.plan import Plan
from jaxwright.pipeline.steps import AnyKind, Delivered
from jaxwright.wheel.info import WheelInfo


class ToOutputFolder:
    def __init__(self, context: Context, kind: AnyKind, plan: Plan) -> None:
        self.context, self.kind, self.plan = context, kind, plan

    def check_destination(self) -> None:
        plan = self.plan
        publish.check_folder(plan.output_path, plan.base_files, plan.packed_folders)

    def describe(self) -> list[str]:
        return []

    def stage(self, built: Built, held: contextlib.ExitStack) -> Built:
        return built

    def check(self, staged: Built) -> Report | None:
        beside = self._earlier_wheels(staged) if self.plan.smoke or self.plan.install_into else {}
        if environment := self.plan.install_into:
            from jaxwright.pipeline import compatibility, install

            paths = [*staged.paths.values(), *install.to_update(environment, beside)]
            compatibility.check(environment, [*map(WheelInfo.of, paths)], staged.jax)
        return self.kind.check(self.context, self.plan, staged, [*beside.values()])

    def publish(
        self, staged: Built, report: Report | None, held: contextlib.ExitStack
    ) -> Delivered:
        context, folder = self.context, self.plan.output_path
        held.enter_context(publish.locked(context, folder))
        with context.console.step("Copying the wheels"):
            self.published = publish.publish(
                context, [*staged.wheels.values()], folder, left_out=self.plan.left_out
            )
        lines = summary.contents(staged, self.published)
        context.console.say(f"Log: {context.console.log_path}", "", *lines)
        return [(entry, folder / entry.file) for entry in self.published.built]

    def finish(self, staged: Built, report: Report | None) -> None:
        self.context.console.say()
        if not (environment := self.plan.install_into):
            self.context.console.say(
                *summary.how_to_install(self.published, staged.jax, self.plan.left_out)
            )
            return
        from jaxwright.pipeline import install

        folder = self.published.folder
        earlier = {entry.name: folder / entry.file for entry in self.published.kept}
        paths = [folder / entry.file for entry in self.published.built]
        paths += install.to_update(environment, earlier)
        install.install(self.context, environment, dict.fromkeys(paths), staged.jax)

    def _earlier_wheels(self, staged: Built) -> Mapping[str, Path]:
        """Return those in the output folder that will stay in one set with the new ones."""
        folder = self.plan.output_path
        kept = publish.kept_beside(
            folder, [path.name for path in staged.paths.values()], self.plan.left_out
        )
        return {entry.name: folder / entry.file for entry in kept}


class ToEditableFolders(ToOutputFolder):
    def check_destination(self) -> None:
        from jaxwright.pipeline import editable

        super().check_destination()
        for key in self.plan.wheels:
            folder = editable.folder_of(self.plan.output_path, key.name)
            editable.check_folder(folder, self.plan.python)

    def publish(
        self, staged: Built, report: Report | None, held: contextlib.ExitStack
    ) -> Delivered:
        from jaxwright.pipeline import editable

        context, output = self.context, self.plan.output_path
        held.enter_context(publish.locked(context, output))
        self.folders = {
            path: editable.unpack(context, WheelInfo.of(path), output)
            for path in staged.paths.values()
        }
        return [
            (manifest.Entry.of(path.name, wheel, path), self.folders[path])
            for wheel in staged.wheels.values()
            for path in [wheel.output.path]
        ]

    def finish(self, staged: Built, report: Report | None) -> None:
        from jaxwright.pipeline import editable, install

        if environment := self.plan.install_into:
            install.install(self.context, environment, self.folders, staged.jax)
        else:
            jax = None if staged.jax.checkout else staged.jax.nightly
            command = editable.install_command(self.folders.values(), jax)
            self.context.console.say("Install once:", f"  {command}")

    def _earlier_wheels(self, staged: Built) -> Mapping[str, Path]:
        return {}
