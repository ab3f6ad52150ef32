"""Sets a search up, runs it, and writes its results."""

import contextlib
import time
from collections.abc import Iterator

from jaxwright import scratch
from jaxwright.bisect import releases, report, store
from jaxwright.bisect.active import ActiveEnvironment
from jaxwright.bisect.builds import Build
from jaxwright.bisect.environments import Environments
from jaxwright.bisect.findings import Findings, Run
from jaxwright.bisect.history import History
from jaxwright.bisect.investigation import InconclusiveError, Investigation
from jaxwright.bisect.judge import FailureJudge, Judge
from jaxwright.bisect.ledger import Ledger
from jaxwright.bisect.measuring import MeasureJudge
from jaxwright.bisect.request import BisectRequest
from jaxwright.bisect.trials import Trials
from jaxwright.errors import UsageError
from jaxwright.host.context import Context
from jaxwright.host.files import write_if_changed


def bisect(context: Context, request: BisectRequest) -> Findings:
    with _investigation(context, request) as investigation:
        ledger, inconclusive = investigation.trials.ledger, None
        if ledger:
            context.console.progress(
                f"Reusing {len(ledger)} runs of an interrupted search. To start afresh, delete "
                f"{ledger.path}"
            )
        try:
            investigation.try_every_release() if request.every_release else investigation.search()
        except InconclusiveError as error:
            inconclusive = error
        except UsageError:
            ledger.discard()  # The user will now change something, which we may not see.
            raise
    findings = investigation.findings
    findings.runs = _runs(investigation.judge)
    lines = list(findings.summary)
    findings.summary += [inconclusive.message] if inconclusive else []
    name = f"report-{time.strftime('%Y%m%d-%H%M%S')}-{ledger.path.stem[-6:]}.md"
    findings.report = request.report or store.folder_in(context) / "records" / name
    context.console.say(*lines, f"Report: {findings.report}")
    write_if_changed(findings.report, report.markdown(findings, request, context.environ))
    if request.json:
        write_if_changed(request.json, findings.dumps())
    ledger.discard()
    if inconclusive:
        raise inconclusive
    return findings


@contextlib.contextmanager
def _investigation(context: Context, request: BisectRequest) -> Iterator[Investigation]:
    if request.jax_source:
        History(context, request.jax_source).check()
    active = ActiveEnvironment.find(context)
    catalogue = releases.Catalogue.read(context, request.cuda_major)
    bad = request.bad or (active.jax if active else None)
    suitable = catalogue.suitable_pythons([v for v in (request.good, bad) if v], request.python)
    if active and request.good:  # With no good end, the Python that goes furthest back is best.
        suitable.sort(key=lambda python: python != active.interpreter.python)
    interpreter = releases.interpreter_for(
        context, suitable, active.interpreter if active else None
    )
    python = interpreter.python
    builds = {release.version: Build(release) for release in catalogue.for_python(python)}
    bad = bad or max(builds)
    if request.good == bad and not request.every_release:
        raise UsageError(f"--good={bad} is also the default of --bad.", "Name the bad release.")
    context.console.progress(
        f"Python {python} runs {len(builds)} releases of JAX, from {min(builds)} to {max(builds)}."
    )
    if not builds[bad].release.date:
        context.console.warn(
            "The package index gives no upload times, so old releases get today's dependencies."
        )

    with (
        scratch.folder(context) as folder,
        contextlib.closing(Environments(context, request, interpreter.executable, folder)) as made,
    ):
        packages = sorted(active.packages.items()) if active else None
        ledger = Ledger(context, request, f"{interpreter.build} {packages}")
        trials = Trials(context, request, made, ledger, active)
        judge = MeasureJudge(trials) if request.measure else FailureJudge(trials)
        good = builds[request.good] if request.good else None
        findings = Findings(str(python))
        yield Investigation(judge, list(builds.values()), good, builds[bad], python, findings)


def _runs(judge: Judge) -> list[Run]:
    return [
        Run(
            build=str(build),
            installed=outcome.installed,
            settings=dict(build.settings),
            verdict=judge.verdict_on(outcome),
            symptom=outcome.symptom or None,
            measurement=outcome.measurement,
            seconds=round(outcome.seconds, 3),
            log=outcome.log,
        )
        for build, outcome in judge.trials.runs
    ]
