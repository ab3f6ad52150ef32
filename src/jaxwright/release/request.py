"""What `release` is asked for, beside the wheels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from jaxwright.checks.audit.budgets import Budgets, parse_budgets
from jaxwright.errors import UsageError
from jaxwright.request import fields
from jaxwright.request.flags import ReleaseFlags


@dataclass(frozen=True)
class ReleaseRequest:
    index: Path | None
    index_url: str | None  # It ends in /simple/.
    budgets: Budgets
    device: str
    verify_reproducible: bool
    dry_run: bool
    given: Mapping[str, list[str]]  # For the provenance.

    @classmethod
    def of(cls, flags: ReleaseFlags) -> "ReleaseRequest":
        index = None if flags.index is None else fields.path("--index", flags.index)
        return cls(
            index=index,
            index_url=_index_url(flags) if index else None,
            budgets=parse_budgets(fields.listed(flags.budget)),
            device=flags.device,
            verify_reproducible=bool(flags.verify_reproducible),
            dry_run=bool(flags.dry_run),
            given=fields.command_line(flags),
        )


def _index_url(flags: ReleaseFlags) -> str | None:
    if "://" in str(flags.index):
        raise UsageError("--index takes a folder. The address that serves it goes in --index_url.")
    if not flags.index_url:
        return None
    # It is published in each summary, so it may hold no password, and is not quoted here.
    if not re.fullmatch(r"(https?://|file:///)[\w.~:/%+=,\[\]-]+", flags.index_url, re.ASCII):
        raise UsageError(
            "--index_url is not a plain http, https or file URL.",
            "Leave out any user, password and query, and percent-encode other characters.",
        )
    return flags.index_url.rstrip("/").removesuffix("/simple") + "/simple/"
