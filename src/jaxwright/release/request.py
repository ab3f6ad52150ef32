"""What `release` is asked for, beside the wheels."""

import re
from collections.abc import Mapping
from pathlib import Path

from jaxwright.checks.audit.budgets import Budgets, parse_budgets
from jaxwright.errors import UsageError
from jaxwright.frozen import frozen
from jaxwright.pipeline.request import TestCommand
from jaxwright.request import fields
from jaxwright.request.flags import ReleaseFlags


@frozen
class ReleaseRequest:
    index: Path | None
    upload_url: str | None
    index_url: str | None  # It ends in a slash.
    tests: TestCommand | None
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
            upload_url=_upload_url(flags),
            index_url=_index_url(flags) if index or flags.upload_url else None,
            tests=TestCommand.of(flags),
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
    url = flags.index_url.rstrip("/")
    # A hosted index may call its pages anything, such as devpi's +simple.
    return f"{url}/" if flags.upload_url else url.removesuffix("/simple") + "/simple/"


def _upload_url(flags: ReleaseFlags) -> str | None:
    if not flags.upload_url:
        return None
    if not re.fullmatch(r"https?://[\w.~:/%+=,\[\]-]+", flags.upload_url, re.ASCII):
        raise UsageError(
            "--upload_url is not a plain http or https URL.",
            "Give the credentials in UV_PUBLISH_TOKEN, or UV_PUBLISH_USERNAME and _PASSWORD.",
        )
    if not flags.index_url:
        raise UsageError(
            "--upload_url needs --index_url: the release's number comes from that index's listing.",
            "Give the address that pip installs from. It often ends in /simple/.",
        )
    return flags.upload_url
