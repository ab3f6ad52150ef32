"""Decides whether a build is good or bad, and repeats runs until chance is ruled out."""

import abc
import math
from collections.abc import Sequence

from jaxwright.bisect.builds import Build
from jaxwright.bisect.outcome import Outcome, Verdict
from jaxwright.bisect.trials import Trials

# A script that fails at random passes the first test at most once in 256 tries. It has then most
# likely shown itself to be flaky, and passes the second once in 1,024.
_FAILURES_TO_CONFIRM, _FLAKY_FAILURES_TO_CONFIRM = 4, 10
_MOST_RUNS = 100
_CHANCE_OF_A_MISS = 0.02
_PASSES_TO_HOLD = 3


class Judge(abc.ABC):
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._shown: dict[Build, Verdict] = {}

    @abc.abstractmethod
    def verdict_on(self, outcome: Outcome) -> Verdict:
        """Judge one run."""

    @abc.abstractmethod
    def known(self, build: Build) -> Verdict | None:
        """Return the verdict, or None if it takes more runs."""

    @abc.abstractmethod
    def confirm(self, good: Build, bad: Build) -> bool:
        """Whether new runs, taken in turns, show the difference beyond chance."""

    @abc.abstractmethod
    def describe(self, build: Build) -> str:
        """Say what the runs showed, in a few words."""

    def verdict(self, build: Build, limit: float = math.inf) -> Verdict:
        while (verdict := self.known(build)) is None:
            self.trials.run(build, limit)
        if not build.settings and self._shown.get(build) != verdict:
            self._shown[build] = verdict
            said = ", ".join(filter(None, [verdict, self.describe(build)]))
            self.trials.context.console.progress(f"  {build}: {said}")
        return verdict

    def holds(self, build: Build, limit: float = math.inf) -> bool:
        """Whether the build is good, and stays good when it is run again and again."""
        if self.verdict(build, limit) != Verdict.GOOD:
            return False
        wanted = max(_PASSES_TO_HOLD, self._runs_to_hold)
        while len(self.trials.history[build]) < wanted:
            if self.verdict_on(self.trials.run(build, limit)) != Verdict.GOOD:
                return False
        return True

    @property
    def _runs_to_hold(self) -> int:
        return 0


class FailureJudge(Judge):
    """A build is bad if it has ever failed in the same way as the bad end."""

    symptom = ""  # Until it is set, every failure is bad.

    def verdict_on(self, outcome: Outcome) -> Verdict:
        if not outcome.symptom:
            return Verdict.GOOD
        is_same = outcome.is_failure and self.symptom in ("", outcome.symptom) and outcome.matches
        return Verdict.BAD if is_same else Verdict.SKIP

    def known(self, build: Build) -> Verdict | None:
        if not (verdicts := self._verdicts(build)):
            return None
        if Verdict.BAD in verdicts:
            return Verdict.BAD
        if Verdict.SKIP in verdicts:
            return Verdict.SKIP
        return Verdict.GOOD if len(verdicts) >= self._runs_to_pass else None

    def confirm(self, good: Build, bad: Build) -> bool:
        failures = 0
        is_proven = self._verdicts(bad).count(Verdict.BAD) > _FAILURES_TO_CONFIRM
        for _ in range(_MOST_RUNS):
            if self.verdict_on(self.trials.run(good)) != Verdict.GOOD:
                return False
            # A build that has failed every time need not be waited for again.
            is_sure = is_proven and not self.is_flaky
            failures += is_sure or self.verdict_on(self.trials.run(bad)) == Verdict.BAD
            if failures >= (_FLAKY_FAILURES_TO_CONFIRM if self.is_flaky else _FAILURES_TO_CONFIRM):
                return True
        return False

    def describe(self, build: Build) -> str:
        runs = self.trials.history[build]
        failed = [o for o in runs if self.verdict_on(o) == self.known(build) and o.symptom]
        if not failed:
            return ""
        share = f" in {len(failed)} of {len(runs)} runs" * (len(failed) < len(runs))
        return failed[0].symptom + share

    @property
    def is_flaky(self) -> bool:
        return any(Verdict.GOOD in verdicts for verdicts in self._of_bad_builds())

    @property
    def _runs_to_pass(self) -> int:
        """So many that a bad build would hardly pass them all, at the rate seen on flaky ones."""
        seen = [
            v for verdicts in self._of_bad_builds() if Verdict.GOOD in verdicts for v in verdicts
        ]
        if not seen:
            return 1
        passing = 1 - seen.count(Verdict.BAD) / (len(seen) + 1)
        return min(_MOST_RUNS, math.ceil(math.log(_CHANCE_OF_A_MISS, passing)))

    @property
    def _runs_to_hold(self) -> int:
        return 2 * self._runs_to_pass

    def _verdicts(self, build: Build) -> list[Verdict]:
        return [self.verdict_on(outcome) for outcome in self.trials.history[build]]

    def _of_bad_builds(self) -> list[Sequence[Verdict]]:
        tried = (build for build, runs in self.trials.history.items() if runs)
        every = [self._verdicts(build) for build in tried if not build.settings]
        return [verdicts for verdicts in every if Verdict.BAD in verdicts]
