"""Chooses between each wheel's prebuilt base and a compile, and says why."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from jaxwright import cuda
from jaxwright.errors import NeedsSourceError, UsageError
from jaxwright.host.redact import redact
from jaxwright.jax_wheels import bases
from jaxwright.jax_wheels.bases import Base
from jaxwright.jax_wheels.candidates import Candidate
from jaxwright.jax_wheels.facts import Facts, SetFacts
from jaxwright.jax_wheels.request import JaxRequest
from jaxwright.jax_wheels.source_reasons import SourceBuildReason
from jaxwright.wheel.distributions import CUDA_KINDS, Distribution
from jaxwright.wheel.machines import X86_64


def choose(request: JaxRequest, facts: Facts, set_facts: SetFacts) -> dict[Distribution, Base]:
    checkout, projects, candidates = facts.checkout, set_facts.projects, set_facts.candidates
    is_auto, reasons = request.from_source is None, list(facts.options.reasons)
    if set_facts.no_base:
        if not (checkout and is_auto):
            raise set_facts.no_base
        cause = ". ".join(filter(None, [facts.why_no_nightly, set_facts.no_base.message]))
        kinds = frozenset(project.kind for project in projects if project not in candidates)
        reasons.append(SourceBuildReason(cause.removesuffix("."), kinds))
    reasons += _missing_gpus(candidates, set_facts)

    chosen = {}
    for project in projects:
        reason = next((reason for reason in reasons if project.kind in reason.kinds), None)
        if reason is None:
            candidate = candidates[project]
            outdated = candidate.not_comparable or _listing(candidate.other_changes, "{} changed")
            if not (outdated and is_auto):
                why = outdated or _why_reused(facts, candidate)
                chosen[project] = replace(candidate.base, reason=why, is_stale=bool(outdated))
                continue
            reason = SourceBuildReason(outdated)
        chosen[project] = _compiled(request, facts, project, reason)

    if not checkout or all(base.prebuilt for base in chosen.values()):
        return chosen
    # A set has one version. The prebuilt wheels give it, if they have the checkout's number.
    for project, base in chosen.items():
        if base.version.base_version != str(checkout.version):
            why = f"its base is {base.version}, and the compiled wheels are {checkout.version}"
            if not is_auto:
                raise UsageError(f"{project.name} does not fit the set: {why}.")
            chosen[project] = _compiled(request, facts, project, SourceBuildReason(why))
    reused = (Version(base.version.public) for base in chosen.values() if base.prebuilt)
    version = next(reused, facts.compiled_version or checkout.version)
    return {p: b if b.prebuilt else replace(b, version=version) for p, b in chosen.items()}


def _compiled(
    request: JaxRequest, facts: Facts, project: Distribution, reason: SourceBuildReason
) -> Base:
    if other := next((machine for machine in request.machines if machine != X86_64), None):
        raise UsageError(
            f"{project.name} would have to be compiled ({reason.cause.strip(',')}), and jaxwright "
            f"cannot compile JAX itself for {other.title}.",
            "Compile it with JAX's own build on such a machine, and pass it in --base_wheels.",
        )
    if facts.checkout is None or request.from_source == ():
        raise NeedsSourceError(
            reason.cause, is_certain=reason.is_certain, has_checkout=bool(facts.checkout)
        )
    return bases.compiled(facts.checkout, project, redact(reason.cause))


def _missing_gpus(
    candidates: Mapping[Distribution, Candidate], set_facts: SetFacts
) -> Iterable[SourceBuildReason]:
    for_cuda = [candidate for project, candidate in candidates.items() if project.cuda_major]
    for gpu in set_facts.gpus if for_cuda else ():
        held = for_cuda[-1].architectures or cuda.DEFAULT_ARCHITECTURES[set_facts.cuda_major]
        if not cuda.runs_on(held, gpu):
            cause = f"--cuda_compute_capabilities={gpu}, for which the base has no code,"
            yield SourceBuildReason(cause, CUDA_KINDS)


def _why_reused(facts: Facts, candidate: Candidate) -> str:
    if facts.checkout is None:
        return ""
    edited = [str(edit.source.relative_to(facts.checkout.root)) for edit in candidate.python_edits]
    return _listing(edited, "only Python changed: {}") or "nothing in it changed"


def _listing(paths: Sequence[str], sentence: str) -> str:
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return sentence.format(paths[0] + more) if paths else ""
