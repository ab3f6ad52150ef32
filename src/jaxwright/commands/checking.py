"""`smoke`, `audit` and `doctor`. A failed check is in the report that each returns."""

from dataclasses import replace
from pathlib import Path

from jaxwright.checks.report import Report
from jaxwright.checks.report_files import ReportFiles
from jaxwright.commands.session import session
from jaxwright.host.context import Context
from jaxwright.host.files import executable_named
from jaxwright.request import fields
from jaxwright.request.flags import AuditFlags, DoctorFlags, ReportFlags, SmokeFlags


def smoke(flags: SmokeFlags) -> Report:
    from jaxwright.checks.smoke.kernel_wheels import Tests
    from jaxwright.checks.smoke.suite import SmokeRequest, on_each_machine, run_smoke
    from jaxwright.pipeline.request import TestCommand
    from jaxwright.wheel.info import WheelInfo

    with session("smoke", flags) as context:
        files, only = report_files("smoke", flags), tuple(fields.words(flags.only))
        wheels = _wheel_paths(flags.wheels or ([] if flags.python else "dist"))
        command = TestCommand.of(flags)
        tests = Tests(command.words, command.requires, Path.cwd()) if command else None
        python = fields.text(flags.python)
        request = SmokeRequest(wheels, python, flags.device, only, flags.timeout, tests)
        if not (command and any(w.project or w.name == "jax" for w in map(WheelInfo.of, wheels))):
            return files.save(run_smoke(context, request))
        from jaxwright.release import gate

        def with_own_tests(context: Context, request: SmokeRequest) -> Report:
            report = run_smoke(context, replace(request, tests=None))
            interpreter = executable_named(python, "--python") if python else None
            own = Report((gate.run(context, request.wheels, interpreter, command, flags.device),))
            own.show(context, "your tests")
            return Report(report.checks + own.checks)

        return files.save(on_each_machine(context, request, with_own_tests))


def audit(flags: AuditFlags) -> Report:
    from jaxwright.checks.audit.budgets import parse_budgets
    from jaxwright.checks.audit.suite import run_audit

    with session("audit", flags) as context:
        files, budgets = report_files("audit", flags), parse_budgets(fields.listed(flags.budget))
        return files.save(run_audit(context, _wheel_paths(flags.wheels or "dist"), budgets))


def doctor(flags: DoctorFlags) -> Report:
    from jaxwright.checks.doctor.suite import DoctorRequest, run_doctor

    with session("doctor", flags) as context:
        files, cache = report_files("doctor", flags), fields.text(flags.cache_dir)
        if cache and "://" not in cache:
            cache = str(fields.path("--cache_dir", cache))
        only, modules = tuple(fields.words(flags.only)), tuple(fields.words(flags.module))
        request = DoctorRequest(fields.text(flags.python), cache, only, flags.timeout, modules)
        return files.save(run_doctor(context, request))


def report_files(command: str, flags: ReportFlags) -> ReportFiles:
    given = {"--json": flags.json, "--junit": flags.junit}
    return ReportFiles(command, *(p if p is None else fields.path(f, p) for f, p in given.items()))


def _wheel_paths(given: fields.Paths) -> tuple[Path, ...]:
    from jaxwright.wheel.info import wheel_paths

    return tuple(wheel_paths(fields.paths("WHEEL", given)))
