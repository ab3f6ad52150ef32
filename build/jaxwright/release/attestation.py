"""How a release was made, as an unsigned in-toto statement of SLSA provenance 1."""

import json
import platform
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxwright.console import Console
from jaxwright.fetch.locks import CondaLock
from jaxwright.files import HashedFile, sha256_of
from jaxwright.job import Job
from jaxwright.redact import redact
from jaxwright.release.sbom import conda_url, pypi_url
from jaxwright.source.git import Repository

BUILD_TYPE = "urn:jaxwright:release:1"

Resource = dict[str, Any]


def inputs_of(job: Job) -> Iterator[Resource]:
    """Ask just after its build, while the bases that it compiled are still there."""
    plan = job.plan
    for base in plan.bases:
        annotations = {"origin": base.origin, **({"reason": base.reason} if base.reason else {})}
        yield {
            "name": base.path.name,
            "uri": pypi_url(base.project.name, base.version),
            "digest": {"sha256": sha256_of(base.path)},
            "annotations": annotations,
        }
        if base.commit:
            yield {"name": f"JAX {base.version}", "digest": {"gitCommit": base.commit}}

    checkouts = {"jaxwright": job.workspace.root} if job.workspace.is_checkout else {}
    checkouts |= {"the JAX checkout": job.checkout.root} if job.checkout else {}
    if xla := plan.options.native_flags.get("local_xla_path"):
        checkouts["the XLA checkout"] = Path(str(xla))
    checkouts |= {f"the kernels in {f.path.name}": f.path for f in plan.users_kernels}
    for name, root in checkouts.items():
        yield from _commit(job.console, name, root)
    for file in (file for wheel in plan.wheels for file in wheel.overlay):
        name = f"the overlay's {file.installed_path}"
        yield {"name": name, "digest": {"sha256": sha256_of(file.source)}}
    for lock in (*plan.kernels.toolchains.values(), *job.bazel_locks):
        yield from _packages(lock)


def statement(
    subjects: Iterable[HashedFile], inputs: Iterable[Resource], argv: Sequence[str], job: Job
) -> str:
    unique = {json.dumps(resource, sort_keys=True): resource for resource in inputs}
    document = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": f.path.name, "digest": {"sha256": f.sha256}} for f in subjects],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {
                    "arguments": [redact(word) for word in argv],
                    "environment": dict(job.plan.version_settings),
                },
                "internalParameters": {
                    "bazel": job.workspace.bazel_version,
                    "python": platform.python_version(),
                },
                "resolvedDependencies": list(unique.values()),
            },
            "runDetails": {"builder": {"id": "urn:jaxwright"}},
        },
    }
    return json.dumps(document, indent=2) + "\n"


def _commit(console: Console, name: str, root: Path) -> Iterator[Resource]:
    repository = Repository(console, root)
    if commit := repository.head():
        annotations = {"modified": repository.is_modified()}
        yield {"name": name, "digest": {"gitCommit": commit}, "annotations": annotations}


def _packages(lock: CondaLock) -> Iterator[Resource]:
    for package in lock.packages:
        yield {
            "name": package.file,
            "uri": conda_url(package),
            "digest": {"sha256": package.sha256},
        }
