"""Builds for each Python and CUDA release, and makes each wheel only once."""

import argparse
import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxwright.console import Console
from jaxwright.files import HashedFile, cache_folder
from jaxwright.job import Job
from jaxwright.output.publish import Built
from jaxwright.planning.plan import Plan
from jaxwright.request.options import Options
from jaxwright.wheel.kinds import Kind, Project
from jaxwright.wheel.names import module_of
from jaxwright.wheel.tags import Python

#: A wheel's name as its file spells it, and its Python unless it suits any.
Key = tuple[str, Python | None]


@dataclass(frozen=True)
class Pass:
    """One Python with one CUDA release: a set that a user would install."""

    args: argparse.Namespace
    options: Options

    @contextlib.contextmanager
    def job(self, console: Console) -> Iterator[Job]:
        with Job.planned(console, self.args, cache_folder(), self.options) as job:
            yield job


def passes(args: argparse.Namespace) -> list[Pass]:
    def listed(values: Sequence[str] | None) -> list[str]:
        return list(dict.fromkeys(",".join(values or ()).replace(",", " ").split()))

    majors, found = listed(args.cuda_major_version), []
    for python in listed(args.python_version) or [""]:
        for major in majors or [""]:
            single = {"python_version": python, "cuda_major_version": [major] if major else None}
            flags = argparse.Namespace(**vars(args) | single)
            found.append(Pass(flags, Options.from_arguments(flags, os.environ)))

    oldest = min(filter(None, (one.options.python for one in found)), default=None)
    all_majors = {one.options.cuda_major for one in found}
    for number, one in enumerate(found):
        others = tuple(sorted(major for major in all_majors - {one.options.cuda_major} if major))
        options = replace(one.options, oldest_python=oldest, other_cuda_majors=others)
        found[number] = Pass(one.args, options)
    return found


@dataclass(frozen=True)
class WheelSet:
    label: str  # Such as cp312-cuda13.
    plan: Plan
    keys: list[Key]

    @classmethod
    def of(cls, plan: Plan) -> "WheelSet":
        majors = {f"cuda{w.project.cuda_major}" for w in plan.wheels if w.project.cuda_major}
        names = [*(wheel.project.name for wheel in plan.wheels), *plan.options.pass_through]
        names += ["jax-cache"] * plan.options.cache_alone
        keys = [_key(name, plan.python) for name in names]
        return cls("-".join([plan.python.abi, *majors]), plan, keys)


@dataclass
class Matrix:
    """The wheels so far, copied into `folder`, since the next pass replaces Bazel's."""

    folder: Path
    wheels: dict[Key, Built] = field(default_factory=dict)
    plans: list[Plan] = field(default_factory=list)  # With the bases that were compiled.

    def add(self, job: Job) -> None:
        plan, options = job.plan, job.plan.options

        def is_made(name: str) -> bool:
            return _key(name, plan.python) in self.wheels

        job.plan = plan.without(
            [wheel.project for wheel in plan.wheels if is_made(wheel.project.name)],
            [name for name in options.pass_through if is_made(name)],
        )
        names = [*(wheel.project.name for wheel in job.plan.wheels), *job.plan.passed_through]
        names += ["jax-cache"] * options.cache_alone
        self.folder.mkdir(exist_ok=True)
        with job.built() as wheels:
            for name, wheel in zip(names, wheels, strict=True):
                if not is_made(name):
                    symbols = wheel.symbols and self._copy(wheel.symbols)
                    copy = replace(wheel, output=self._copy(wheel.output), symbols=symbols)
                    self.wheels[_key(name, plan.python)] = copy
        self.plans.append(job.plan)

    def _copy(self, file: HashedFile) -> HashedFile:
        return HashedFile(shutil.copyfile(file.path, self.folder / file.path.name), file.sha256)


def _key(name: str, python: Python) -> Key:
    project = Project.named(name)
    suits_any = project.kind is Kind.PJRT if project else not name.endswith(("-plugin", "-cuda"))
    return module_of(name), None if suits_any else python
