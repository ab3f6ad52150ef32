"""Reads Bazel's build event stream, the only reliable account of what a build made."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from jaxwright.host.files import HashedFile

_CANONICAL = re.compile(r"^@@(?:[\w.]*[+~]+)*")  # What Bazel puts before a repository's own name.


@dataclass
class BuildEvents:
    outputs: dict[str, list[HashedFile]] = field(default_factory=dict)  # By target.
    failures: list[str] = field(default_factory=list)  # What each failed action printed.

    @classmethod
    def read(cls, stream: IO[bytes]) -> "BuildEvents":
        result, file_sets = cls(), {}
        for event in _events(stream):
            if "namedSetOfFiles" in event:
                file_sets[event["id"]["namedSet"]["id"]] = event["namedSetOfFiles"]
            elif event.get("completed", {}).get("success"):
                if "aspect" in event["id"]["targetCompleted"]:
                    continue  # It has the target's label, and none of its files.
                label = _CANONICAL.sub("@", event["id"]["targetCompleted"]["label"])
                result.outputs[label] = [
                    output
                    for group in event["completed"].get("outputGroup", ())
                    if group["name"] == "default"
                    for output in _outputs(group, file_sets)
                ]
            elif "action" in event and not event["action"].get("success"):
                with contextlib.suppress(KeyError, OSError):
                    stderr = _local_path(event["action"]["stderr"]["uri"])
                    result.failures.append(stderr.read_text(encoding="utf-8", errors="replace"))
        return result


def _events(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(ValueError):  # A Bazel that died leaves half a line.
        yield from map(json.loads, stream)


def _outputs(file_set: dict[str, Any], file_sets: dict[str, Any]) -> Iterator[HashedFile]:
    for file in file_set.get("files", ()):
        yield HashedFile(_local_path(file.get("uri", "")), file.get("digest", ""))
    for child in file_set.get("fileSets", ()):
        yield from _outputs(file_sets[child["id"]], file_sets)


def _local_path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))
