"""How a release was made, as an unsigned in-toto statement of SLSA provenance 1."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jaxwright import __version__
from jaxwright.bazel import rcfile
from jaxwright.bazel.workspace import IS_CHECKOUT, SOURCE
from jaxwright.downloads import offline
from jaxwright.host.context import Context
from jaxwright.host.files import HashedFile, sha256_of
from jaxwright.host.redact import redact
from jaxwright.jax_wheels.checkout.git import Repository
from jaxwright.jax_wheels.execute import JaxBuilt
from jaxwright.jax_wheels.plan import JaxPlan
from jaxwright.kernels import compile_commands
from jaxwright.pipeline.manifest import stored_reason
from jaxwright.pipeline.plan import Origin
from jaxwright.release.request import ReleaseRequest
from jaxwright.release.sbom import conda_url, wheel_url

BUILD_TYPE = "urn:jaxwright:release:1"
Resource = dict[str, Any]


def statement(
    context: Context,
    request: ReleaseRequest,
    plan: JaxPlan,
    built: JaxBuilt,
    subjects: Iterable[HashedFile],
) -> str:
    resources = (*_bases(built), *_commits(context, plan, request.index), *_files(plan, built))
    unique = {json.dumps(resource, sort_keys=True): resource for resource in resources}
    arguments = [redact(word) for words in request.given.values() for word in words]
    document = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": f.path.name, "digest": {"sha256": f.sha256}} for f in subjects],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {
                    "arguments": ["release", *arguments],
                    "environment": dict(plan.version_settings),
                },
                "internalParameters": {
                    "bazel": built.bazel_version,
                    "python": plan.tools.version,
                },
                "resolvedDependencies": list(unique.values()),
            },
            "runDetails": {
                "builder": {"id": "urn:jaxwright", "version": {"jaxwright": __version__}}
            },
        },
    }
    return json.dumps(document, indent=2) + "\n"


def _bases(built: JaxBuilt) -> Iterator[Resource]:
    for base, path in built.bases.items():
        origin, file = base.origin.name, HashedFile.of(path)
        reason = stored_reason(Origin(origin, base.reason, base.is_stale))
        yield {
            "name": file.path.name,
            "uri": wheel_url(base.project.name, base.version, origin),
            "digest": {"sha256": file.sha256},
            "annotations": {"origin": origin, **({"reason": reason} if reason else {})},
        }
        if base.commit:
            yield {"name": f"JAX {base.version}", "digest": {"gitCommit": base.commit}}


def _commits(context: Context, plan: JaxPlan, index: Path | None) -> Iterator[Resource]:
    checkouts = {"jaxwright": SOURCE} if IS_CHECKOUT else {}
    if plan.checkout:
        checkouts["the JAX checkout"] = plan.checkout.copied_from or plan.checkout.root
    if plan.xla:
        checkouts["the XLA checkout"] = plan.xla
    checkouts |= {f"the kernels in {f.path.name}": f.path for f in plan.users_kernels}
    # What we write into a repository is no change to its sources.
    outputs = [plan.output_path, context.cache, context.offline or Path(offline.DEFAULT)]
    outputs += filter(None, [index])
    outputs += [root / rcfile.GENERATED for root in checkouts.values()]
    generated = (folder.path / compile_commands.FILE_NAME for folder in plan.users_kernels)
    outputs = [path.resolve() for path in (*outputs, *filter(compile_commands.is_ours, generated))]
    for name, root in checkouts.items():
        repository = Repository(context, root.resolve())
        if commit := repository.head():
            inside = [path for path in outputs if not repository.root.is_relative_to(path)]
            annotations = {"modified": repository.is_modified(inside)}
            yield {"name": name, "digest": {"gitCommit": commit}, "annotations": annotations}


def _files(plan: JaxPlan, built: JaxBuilt) -> Iterator[Resource]:
    for patch in plan.patches:
        yield {"name": f"the patch {patch.name}", "digest": {"sha256": patch.sha256}}
    for file in plan.overlay_files:
        name = f"the overlay's {file.installed_path}"
        yield {"name": name, "digest": {"sha256": sha256_of(file.source)}}
    for runtime in filter(None, (one.kernels.cuda_runtime for one in plan.sets)):
        yield {"name": runtime.file, "digest": {"sha256": runtime.sha256}}
    toolchains = [lock for one in plan.sets for lock in one.kernels.locks]
    for package in (p for lock in (*toolchains, *built.bazel_locks) for p in lock.packages):
        yield {
            "name": package.file,
            "uri": conda_url(package),
            "digest": {"sha256": package.sha256},
        }
