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
from jaxwright.jax_wheels.plan import Plan
from jaxwright.kernels import compile_commands
from jaxwright.pipeline.built import Built
from jaxwright.release.sbom import conda_url, wheel_url

BUILD_TYPE = "urn:jaxwright:release:1"
Resource = dict[str, Any]


def statement(context: Context, plan: Plan, built: Built, subjects: Iterable[HashedFile]) -> str:
    resources = (*_bases(built), *_commits(context, plan), *_files(plan, built))
    unique = {json.dumps(resource, sort_keys=True): resource for resource in resources}
    arguments = [redact(word) for words in plan.request.given.values() for word in words]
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
                    "bazel": built.bazel_version or plan.facts.workspace.bazel_version,
                    "python": plan.facts.tools.version,
                },
                "resolvedDependencies": list(unique.values()),
            },
            "runDetails": {
                "builder": {"id": "urn:jaxwright", "version": {"jaxwright": __version__}}
            },
        },
    }
    return json.dumps(document, indent=2) + "\n"


def _bases(built: Built) -> Iterator[Resource]:
    for base, file in built.bases:
        origin = base.origin.name
        yield {
            "name": file.path.name,
            "uri": wheel_url(base.project.name, base.version, origin),
            "digest": {"sha256": file.sha256},
            "annotations": {"origin": origin, **({"reason": base.reason} if base.reason else {})},
        }
        if base.commit:
            yield {"name": f"JAX {base.version}", "digest": {"gitCommit": base.commit}}


def _commits(context: Context, plan: Plan) -> Iterator[Resource]:
    facts = plan.facts
    checkouts = {"jaxwright": SOURCE} if IS_CHECKOUT else {}
    if facts.checkout:
        checkouts["the JAX checkout"] = facts.checkout.copied_from or facts.checkout.root
    if xla := plan.request.native_flags.get("local_xla_path"):
        checkouts["the XLA checkout"] = Path(str(xla))
    checkouts |= {f"the kernels in {f.path.name}": f.path for f in facts.users_kernels}
    # What we write into a repository is no change to its sources.
    outputs = [plan.request.output_path, context.cache, context.offline or Path(offline.DEFAULT)]
    outputs += filter(None, [plan.request.index])
    outputs += [root / rcfile.GENERATED for root in checkouts.values()]
    generated = (folder.path / compile_commands.FILE_NAME for folder in facts.users_kernels)
    outputs = [path.resolve() for path in (*outputs, *filter(compile_commands.is_ours, generated))]
    for name, root in checkouts.items():
        repository = Repository(context, root.resolve())
        if commit := repository.head():
            inside = [path for path in outputs if not repository.root.is_relative_to(path)]
            annotations = {"modified": repository.is_modified(inside)}
            yield {"name": name, "digest": {"gitCommit": commit}, "annotations": annotations}


def _files(plan: Plan, built: Built) -> Iterator[Resource]:
    for patch in plan.facts.patches:
        yield {"name": f"the patch {patch.name}", "digest": {"sha256": patch.sha256}}
    patched = {file for one in plan.facts.sets for files in one.patched.values() for file in files}
    laid_over = (file for one in plan.sets for recipe in one.on_bases for file in recipe.overlay)
    for file in (file for file in laid_over if file not in patched):
        name = f"the overlay's {file.installed_path}"
        yield {"name": name, "digest": {"sha256": sha256_of(file.source)}}
    toolchains = [lock for one in plan.sets for lock in one.kernels.locks]
    for package in (p for lock in (*toolchains, *built.bazel_locks) for p in lock.packages):
        yield {
            "name": package.file,
            "uri": conda_url(package),
            "digest": {"sha256": package.sha256},
        }
