"""The command line: `python -m jaxlib.cache`, `python -m jax_cache` and `jaxwright cache`."""

import argparse
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from . import _upkeep
from ._explain import explain
from ._files import without_scheme
from ._migration import migrate

_Report = dict[str, Any]

_SIZES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_SHOWN_PER_PART = 5
_SIGNS = {"was": "-", "now": "+"}
_AGES = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def main(argv: Sequence[str], prog: str) -> int:
    """Returns 0; 1 for damage or a failure; 2 for a wrong request."""
    parser = _parser(prog)
    try:
        args = parser.parse_args(argv)
        folder = _folder(args.folder, parser)
        limits = [getattr(args, name, 0) for name in ("max_size", "max_age")]
        if limits == [None, None] and not args.damaged:
            parser.error("prune needs --max_size, --max_age or --damaged")
        report = _run(args, folder)
    except SystemExit as stop:
        return int(stop.code or 0)
    except OSError as error:
        print(f"error: {error.strerror}: {error.filename}", file=sys.stderr)
        return 1
    if args.json:
        print(json.dumps({"schema": 1, "folder": str(folder), **report}, indent=2))
    else:
        for line in _RENDERERS[args.command](report):
            # Names and flags come from a folder that others write to.
            text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
            # On Windows, a pipe or a file has a code page that lacks most letters.
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 1 if report.get("damaged") or report.get("failed") else 0


def _run(args: argparse.Namespace, folder: Path) -> _Report:
    if args.command != "verify" and not getattr(args, "dry_run", False):
        migrate(folder)
    if args.command == "stats":
        return _upkeep.stats(folder)
    if args.command == "verify":
        return _upkeep.verify(folder)
    if args.command == "explain":
        return explain(folder, last=args.last, program=args.program)
    return _upkeep.prune(
        folder,
        max_bytes=None if args.max_size is None else int(args.max_size),
        max_age_seconds=args.max_age,
        damaged=args.damaged,
        dry_run=args.dry_run,
    )


def _parser(prog: str) -> argparse.ArgumentParser:
    about = "Looks after JAX's persistent compilation cache."
    example = f"For example: {prog} explain ~/.cache/jax"
    parser = argparse.ArgumentParser(prog, description=about, epilog=example, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help, allow_abbrev=False)
        sub.add_argument(
            "folder",
            nargs="?",
            metavar="DIR",
            help="the cache; default: $JAX_COMPILATION_CACHE_DIR",
        )
        sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("stats", "count entries, bytes, hits, misses and the compile time saved")
    sub = command("explain", "say why programs were compiled, the costliest first")
    sub.add_argument("--last", type=_count, metavar="N", help="the latest N misses, in order")
    sub.add_argument("--program", default="", metavar="TEXT", help="only names that hold TEXT")
    command("verify", "check every entry and change nothing; exit with 1 if one is damaged")
    sub = command("prune", "remove entries, stock JAX's too, least recently used first")
    size, age = _quantity(_SIZES, "500MB or 2GiB"), _quantity(_AGES, "12h or 30d")
    size_help = "keep at most this: bytes, or with a unit (kB, MB, GB, TB, KiB...), such as 2GB"
    age_help = "remove what is unused for this long, with a unit (s, m, h, d, w), such as 30d"
    sub.add_argument("--max_size", "--max-size", type=size, metavar="SIZE", help=size_help)
    sub.add_argument("--max_age", "--max-age", type=age, metavar="AGE", help=age_help)
    sub.add_argument("--damaged", action="store_true", help="remove what `verify` finds damaged")
    sub.add_argument("--dry_run", "--dry-run", action="store_true", help="remove nothing")
    return parser


def _folder(text: str | None, parser: argparse.ArgumentParser) -> Path:
    text = os.environ.get("JAX_COMPILATION_CACHE_DIR") if text is None else text
    if not text:
        parser.error("Name the cache folder, or set JAX_COMPILATION_CACHE_DIR.")
    text = without_scheme(text)
    if "://" in text:
        parser.error("These commands need a folder, not a bucket. Copy or mount the bucket first.")
    folder = Path(text).absolute()
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    return folder


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count above 0")
    return int(text)


def _quantity(units: dict[str, int], examples: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) ?([a-z]*)", text.strip().lower())
        if not match or match[2] not in units:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {examples}")
        return float(match[1]) * units[match[2]]

    return parse


def _amount(entries: int, size: float) -> str:
    return f"{entries} {'entry' if entries == 1 else 'entries'}, {_readable(size)}"


def _readable(size: float) -> str:
    if size < 1000:
        return f"{size} B"
    for unit in ("kB", "MB", "GB", "TB"):
        size /= 1000
        if size < 999.5 or unit == "TB":  # Or it would be rounded up to 1000.
            break
    return f"{size:.{1 if size < 99.95 else 0}f} {unit}"


def _count_of(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def _stats_lines(report: _Report) -> Iterator[str]:
    yield f"Stored:     {_amount(report['entries'], report['bytes'])}"
    if report["stock_entries"]:
        yield f"Stock JAX:  {_amount(report['stock_entries'], report['stock_bytes'])}"
    share = "" if report["share_saved"] is None else f" ({report['share_saved']:.0%})"
    hits = _count_of(report["hits"], "hit", "hits")
    yield f"Time saved: {report['seconds_saved']:.1f} s{share}, by {hits}"
    yield (
        f"Compiling:  {report['seconds_compiling']:.1f} s, for "
        f"{_count_of(report['misses'], 'miss', 'misses')}, "
        f"with {report['writes']} stored afterwards"
    )
    for found in report["costliest"]:
        misses = _count_of(found["misses"], "miss", "misses")
        yield f"{found['compile_seconds']:15.1f} s  {found['program']}, {misses}"


def _verify_lines(report: _Report) -> Iterator[str]:
    for kind in ("damaged", "unchecked"):
        yield from (f"{kind}: {item['file']}: {item['problem']}" for item in report[kind])
    counts = len(report["damaged"]), len(report["unchecked"])
    yield f"{report['sound']} sound, {counts[0]} damaged, {counts[1]} unchecked."
    if report["damaged"]:
        yield "`prune --damaged` removes what is damaged."


def _prune_lines(report: _Report) -> Iterator[str]:
    yield from (f"cannot remove {item['file']}: {item['problem']}" for item in report["failed"])
    verb = "Would remove" if report["dry_run"] else "Removed"
    yield f"{verb} {_amount(report['removed'], report['removed_bytes'])}."
    yield f"That leaves {_amount(report['kept'], report['kept_bytes'])}."


def _explain_lines(report: _Report) -> Iterator[str]:
    if not report["misses"]:
        yield "No miss is on record for this user. Stock JAX records none."
    for miss in report["misses"]:
        yield "{time} {program} ({compile_seconds:.2f} s): {detail}".format_map(miss)
        for change in miss["operations"]:
            yield f"    program: at {change['source']}" if change["source"] else "    program:"
            yield from (f"        {s} {change[k]}" for k, s in _SIGNS.items() if change[k])
        differences = [
            found
            for found in miss["differences"]
            if not (miss["operations"] and found["part"] == "computation")
        ]
        for part, group in itertools.groupby(differences, lambda found: found["part"]):
            for found in itertools.islice(group, _SHOWN_PER_PART):
                yield f"    {part}: {found['item']}: {_change(found['was'], found['now'])}"
            if more := sum(1 for _ in group):
                yield f"    {part}: {more} more, which --json lists"
        if miss["not_written"]:
            yield f"    not stored: {miss['not_written']}"
    if count := report["earlier_misses"]:
        seconds = report["seconds_left_out"]
        yield f"{count} more took {seconds:.1f} s in all. --last and --program choose others."


def _change(was: str | None, now: str | None) -> str:
    if was and now and min(len(was), len(now)) > 120:  # A long list, such as the CPU's features.
        old, new = set(was.split()), set(now.split())
        if old != new:
            was, now = (" ".join(sorted(words)) or None for words in (old - new, new - old))
    return f"{'(none)' if was is None else was} -> {'(none)' if now is None else now}"


_RENDERERS = {
    "stats": _stats_lines,
    "verify": _verify_lines,
    "prune": _prune_lines,
    "explain": _explain_lines,
}
