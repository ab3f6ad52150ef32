"""The order of a search: the two ends, the boundary, the fix, and then the diagnosis."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxwright.bisect import culprit, narrowing, requirement, stack
from jaxwright.bisect.builds import Build
from jaxwright.bisect.culprit import Culprit
from jaxwright.bisect.findings import Findings
from jaxwright.bisect.history import History
from jaxwright.bisect.judge import FailureJudge, Judge
from jaxwright.bisect.measuring import MeasureJudge
from jaxwright.bisect.outcome import HANG, Outcome, Verdict
from jaxwright.bisect.report import assignments
from jaxwright.bisect.search import Boundary, at_doubling_steps, boundary_in
from jaxwright.bisect.trials import check_start
from jaxwright.bisect.workarounds import WorkaroundSearch
from jaxwright.errors import JaxwrightError, UsageError
from jaxwright.host.abi import Python
from jaxwright.host.console import table

_TRIES_TO_FAIL = 5  # A flaky script may pass on the bad end at first.
_FRAMES_SHOWN, _WIDTH = 6, 150
_EVERY_RELEASE = "A release in between may still be bad. To try them all, add --every_release."


class InconclusiveError(JaxwrightError):
    """The runs do not show a difference beyond chance."""


@dataclass
class Investigation:
    judge: Judge
    releases: Sequence[Build]  # Oldest first.
    good: Build | None
    bad: Build
    python: Python
    findings: Findings

    def __post_init__(self) -> None:
        self.trials = self.judge.trials
        self.request, self.context = self.trials.request, self.trials.context
        self._say, self._progress = self.findings.summary.append, self.context.console.progress

    def search(self) -> None:
        self._progress("Checking both ends" if self.good else "Checking the bad end")
        if self.good:  # It goes first, because its time tells a hang from a slow run.
            self.trials.upcoming = [self.bad]
            check_start(self.trials.run(self.good))
            self.trials.upcoming = self._range()[len(self._range()) // 2 :][:1]
        check_start(self.trials.run(self.bad))
        if not self._is_bad(self.bad):
            self._blame_the_environment()
            return
        self._check_good_end()

        place = self.releases.index(self.bad)
        older = self.releases[place::-1]
        if self.good in older:
            older = older[: older.index(self.good) + 1]
        self._progress(f"Searching from {self.bad} back to {older[-1]}")
        start = self._confirmed(boundary_in(self.judge, older))
        if not start and self.good in older:
            self._refuse_good_end()
        if start:
            self._progress(f"The last good release is {start.good}. Searching for a fix")
        else:
            self._progress("No older release is good. Searching for a fix")
        fix = boundary_in(self.judge, self.releases[place:])
        self._describe(start, fix if start else self._confirmed(fix))
        self._diagnose(start, fix if fix and fix.is_confirmed else None)

    def try_every_release(self) -> None:
        builds, judge = self._range(), self.judge
        self._progress(f"Trying {len(builds)} releases")
        for build, following in itertools.zip_longest(builds[::-1], builds[-2::-1]):
            self.trials.upcoming = [following] if following else []
            outcome = self.trials.run(build)
            if build == builds[-1]:
                check_start(outcome)
            if isinstance(judge, FailureJudge) and build == self.bad and outcome.is_failure:
                judge.symptom = outcome.symptom
            judge.sample(build) if isinstance(judge, MeasureJudge) else judge.verdict(build)
        if isinstance(judge, MeasureJudge):
            by_level = sorted(
                (b for b in builds if judge.known(b) != Verdict.SKIP), key=judge.level
            )
            if len(by_level) > 1 and not judge.calibrate(by_level[0], by_level[-1]):
                self._say("The best and the worst release cannot be told apart from noise.")
        steps = self._confirmed_steps(builds)

        rows = [(str(b), judge.verdict(b), judge.describe(b)) for b in builds]
        self.findings.summary += table([("release", "verdict", ""), *rows])
        versions = [b.release.version for b in builds if self._was_tested(b)]
        failing = {b.release.version for b in builds if judge.known(b) != Verdict.GOOD}
        self.findings.requirement = requirement.avoiding("jax", failing, versions, has_floor=True)
        if not self.findings.requirement:
            raise InconclusiveError("No release in the range is good.")
        for before, after in steps:  # The last regression is the one that is reported.
            if judge.known(before) == Verdict.GOOD:
                self.findings.last_good, self.findings.first_bad = str(before), str(after)
            self.findings.fixed_in = str(after) if judge.known(after) == Verdict.GOOD else None
        self._say(f"Requirement: {self.findings.requirement}")

    def _confirmed_steps(self, builds: Sequence[Build]) -> list[tuple[Build, Build]]:
        """Return the neighbours of which one is good and the other bad."""
        confirmed: set[tuple[Build, Build]] = set()
        while True:
            verdicts = {build: self.judge.verdict(build) for build in builds}
            pairs = itertools.pairwise(builds)
            steps = [p for p in pairs if {*map(verdicts.get, p)} == {Verdict.GOOD, Verdict.BAD}]
            if not (step := next((step for step in steps if step not in confirmed), None)):
                return steps
            good, bad = step if verdicts[step[0]] == Verdict.GOOD else step[::-1]
            if self.judge.confirm(good, bad):
                confirmed.add(step)
            elif all(self.judge.verdict(build) == verdicts[build] for build in step):
                self._confirmed(Boundary(good, bad, (), is_confirmed=False))

    def _was_tested(self, build: Build) -> bool:
        is_skipped = self.judge.known(build) == Verdict.SKIP
        return not is_skipped or any(outcome.is_failure for outcome in self.trials.history[build])

    def _range(self) -> Sequence[Build]:
        low, high = sorted(map(self.releases.index, (self.good or self.releases[0], self.bad)))
        return self.releases[low : high + 1]

    def _is_bad(self, build: Build) -> bool:
        """Whether there is anything wrong with the build. If so, the judge now knows what."""
        judge = self.judge
        if isinstance(judge, MeasureJudge):
            return self._calibrate(judge)
        assert isinstance(judge, FailureJudge)
        runs = self.trials.history[build]
        while len(runs) < _TRIES_TO_FAIL and not (runs and runs[-1].symptom):
            self.trials.run(build)
        if judge.verdict_on(runs[-1]) == Verdict.SKIP:
            why = "does not fail as --match says" if runs[-1].is_failure else "cannot be tested"
            raise UsageError(f"The bad end, {build}, {why}. It gives {runs[-1]}")
        judge.symptom = runs[-1].symptom
        return judge.verdict(build) == Verdict.BAD

    def _calibrate(self, judge: MeasureJudge) -> bool:
        for end in filter(None, [self.good, self.bad]):
            if not judge.sample(end):
                raise UsageError(
                    f"JAX {end} cannot be measured. It gives {judge.describe(end)}.",
                    "\n".join(self.trials.history[end][-1].log.splitlines()[-5:]) or None,
                )
        place = self.releases.index(self.bad)
        rows = (self.releases[place::-1], self.releases[place:])
        steps = ([row[step] for step in at_doubling_steps(len(row))] for row in rows)
        others = (other for builds in steps for other in judge.promising(builds, self.bad))
        for other in [self.good] if self.good else others:
            self._progress(f"  measuring {other} and {self.bad} in turns")
            if judge.calibrate(other, self.bad):
                return True
        return False

    def _check_good_end(self) -> None:
        if not self.good:
            return
        verdict = self.judge.verdict(self.good)
        if verdict == Verdict.BAD:
            self._refuse_good_end()
        if verdict == Verdict.SKIP:
            self.context.console.warn(
                f"--good={self.good} fails in another way. Looking for a good release after it."
            )

    def _refuse_good_end(self) -> None:
        assert self.good is not None
        runs = self.trials.history[self.good]
        while len(runs) < _TRIES_TO_FAIL and runs[-1].is_failure and runs[-1].symptom != HANG:
            self.trials.run(self.good)
        if not all(outcome.symptom for outcome in runs):
            raise InconclusiveError(
                f"The command is flaky on the good end too: {self.good} gives "
                f"{self.judge.describe(self.good)}. No release can be named.",
                "Make the command repeatable, for example with fixed seeds.",
            )
        raise UsageError(
            f"The good end, {self.good}, is not good. It gives {runs[-1]}",
            "Leave out --good to search backwards for a good release.",
        )

    def _confirmed(self, found: Boundary | None) -> Boundary | None:
        if found and not found.is_confirmed:
            raise InconclusiveError(
                f"The search ended between {found.good} and {found.bad}, but repeated runs cannot "
                "tell those two apart from noise. No release can be named.",
                "The change may be gradual. --every_release shows the result of each release.",
            )
        return found

    def _blame_the_environment(self) -> None:
        """The bad end is good in a clean environment. The user's own may still be bad."""
        active, users = self.trials.active, Build(self.bad.release, is_users=True)
        if active and active.jax == self.bad.release.version:
            self._progress(f"JAX {self.bad} is good in a clean environment. Trying yours")
            if isinstance(self.judge, MeasureJudge):
                is_bad = self.judge.sample(users) and self.judge.calibrate(self.bad, users)
            else:
                is_bad = self._is_bad(users)
            if is_bad:
                self._say(f"JAX {self.bad} is good with the dependencies of its own date.")
                self._say_symptom(users, "Your environment")
                if not (found := culprit.in_environment(self.judge, self.bad, users, self.python)):
                    raise InconclusiveError(
                        "The versions of your packages do not explain the difference.",
                        f"Yours is Python {active.interpreter.python}, and the trials ran on "
                        f"{self.python}. To look for a damaged installation, run: jaxwright doctor",
                    )
                self._name(found)
                self._say_requirement()
                return
        if isinstance(self.judge, MeasureJudge):
            other = f"{self.good} ({self.judge.describe(self.good)})" if self.good else "any other"
            raise InconclusiveError(
                f"JAX {self.bad} ({self.judge.describe(self.bad)}) is not worse than {other} by "
                "more than noise. No release can be named.",
                f"Give the command more work, or use a quieter machine. {_EVERY_RELEASE}",
            )
        if self.good and self.judge.verdict(self.good) != Verdict.GOOD:
            raise UsageError(
                f"The bad end, {self.bad}, is good, and the good end, {self.good}, is not.",
                "To find the fix, swap --good and --bad.",
            )
        ends = f"Both ends are good: the command passes on JAX {self.good} and on {self.bad}."
        raise UsageError(
            ends if self.good else f"The command passes on JAX {self.bad}.",
            _EVERY_RELEASE
            if self.good
            else "Name a bad release with --bad, or try --every_release.",
        )

    def _describe(self, start: Boundary | None, fix: Boundary | None) -> None:
        findings, first = self.findings, 0
        if start:
            findings.last_good, first = str(start.good), self.releases.index(start.good) + 1
            self._say(f"Last good release: {self._with_level(start.good)}")
        else:
            tried = [
                b for b in self.releases[: self.releases.index(self.bad)] if self.judge.known(b)
            ]
            oldest = next(b for b in self.releases if self.judge.known(b) == Verdict.BAD)
            self._say(
                f"Last good release: none. {len(tried)} older releases were tried, and the fault "
                f"goes back to {oldest} at least."
            )
        if start and start.hidden:
            findings.suspects = [str(build) for build in (*reversed(start.hidden), start.bad)]
            self._say(
                f"First bad release: one of {', '.join(findings.suspects)}. Skips hide which."
            )
        elif start:
            findings.first_bad = str(start.bad)
            self._say(f"First bad release: {self._with_level(start.bad)}")
        if fix and fix.is_confirmed:
            findings.fixed_in = str(fix.good)
            self._say(f"Good again in:     {self._with_level(fix.good)}")
        elif fix:
            self._say(
                f"Good again in:     perhaps {fix.good}, but repeated runs do not confirm it."
            )
        else:
            self._say(f"Good again in:     none that was tried, up to {self.releases[-1]}.")
        last = self.releases.index(fix.good) if fix and fix.is_confirmed else None
        versions = [build.release.version for build in self.releases]
        findings.requirement = requirement.avoiding("jax", versions[first:last], versions)
        findings.diagnosed = str(self.bad)
        self._say_symptom(self.bad, f"JAX {self.bad}")

    def _with_level(self, build: Build) -> str:
        return f"{build} ({self.judge.describe(build)})" if self.request.measure else str(build)

    def _failure(self, build: Build) -> Outcome:
        runs = self.trials.history[build]
        return next((o for o in runs if self.judge.verdict_on(o) == Verdict.BAD), runs[-1])

    def _say_symptom(self, build: Build, name: str) -> None:
        if not self.request.measure:
            failure = self._failure(build)
            waited = f", and was stopped after {failure.seconds:.0f} s" * (failure.symptom == HANG)
            self._say(f"{name} fails with {self.judge.describe(build)}{waited}.")
            self.findings.summary += [f"  {s[:_WIDTH]}" for s in failure.message.splitlines()[-1:]]

    def _diagnose(self, start: Boundary | None, fix: Boundary | None) -> None:
        found = Culprit(None, "")
        if step := start or fix:
            self._progress(f"Swapping the packages of {step.good} and {step.bad}")
            with self._optional("The packages could not be swapped."):
                self._name(found := culprit.between(self.judge, step.good, step.bad, self.python))
        if start and not found.is_dependency:
            self._narrow(start, found.component)
        if self._failure(self.bad).is_crash:
            self._progress("Running the crash under gdb")
            with self._optional("There is no native stack."):
                self._show_stack()
        if self.request.workaround_seconds and not found.is_dependency:
            self._find_workarounds(step.good if step else None, found.component)
        self._say_requirement()

    def _name(self, found: Culprit) -> None:
        self.findings.component = found.component
        self.findings.requirement = found.requirement or self.findings.requirement
        self._say(f"At fault: {found.component or 'not known'}, because {found.evidence}.")

    def _narrow(self, step: Boundary, component: str | None) -> None:
        narrowed = None
        if self.request.jax_source and component != "jaxlib":
            history = History(self.context, self.request.jax_source)
            narrowed = narrowing.to_a_commit(self.judge, history, step.good, step.bad)
            self._say(narrowed.text)
            if narrowed.commit:  # It was found with the good release's jaxlib.
                self.findings.component = "jax"
        if self.context.nightly_index and component != "jax" and not (narrowed and narrowed.commit):
            with self._optional("The nightlies were not searched."):
                if narrowed := narrowing.to_a_day(self.judge, step.good, step.bad, self.python):
                    self._say(narrowed.text)
        self.findings.commit = narrowed.commit if narrowed else None

    def _show_stack(self) -> None:
        is_flaky = isinstance(self.judge, FailureJudge) and self.judge.is_flaky
        self.findings.stack = stack.of_crash(self.trials, self.bad, 10 if is_flaky else 1)
        if not self.findings.stack:
            raise JaxwrightError("The command did not crash under gdb, or gdb could not run it.")
        self._say("The thread that crashed was in:")
        self.findings.summary += [f"  {f[:_WIDTH]}" for f in self.findings.stack[:_FRAMES_SHOWN]]

    def _find_workarounds(self, good: Build | None, component: str | None) -> None:
        seconds = self.request.workaround_seconds
        self._progress(f"Looking for a workaround, for about {seconds:g} s at most")
        search = WorkaroundSearch(self.judge, self.bad, good)
        search.run(component, seconds)
        self.findings.workarounds = search.found
        for found in search.found:
            level = self.judge.describe(self.bad.setting(found))
            self._say(
                f"Workaround on {self.bad}: {assignments(found)}{f' ({level})' * bool(level)}"
            )
        if not search.found:
            more = f" The {seconds:g} s of --workaround_seconds ran out." * search.ran_out_of_time
            self._say(f"Workaround: none of the {search.tried} settings that were tried.{more}")

    def _say_requirement(self) -> None:
        if self.findings.requirement:
            self._say(f"Requirement: {self.findings.requirement}")

    @contextlib.contextmanager
    def _optional(self, loss: str) -> Iterator[None]:
        """A step of the diagnosis that fails must not cost the user what has been found."""
        try:
            yield
        except JaxwrightError as error:
            self._say(f"{loss} {error.message}")
