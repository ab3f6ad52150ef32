"""Lists the handlers in compiled kernels, having checked what each compile read."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from jaxwright.errors import JaxwrightError, exit_status_of
from jaxwright.kernels import depfile
from jaxwright.kernels.handlers import CompiledFolder, handlers_of


def check_inputs(compiled: dict[str, Any]) -> None:
    read = depfile.prerequisites(Path(compiled["read"]))
    # The assembler's list also holds the name of the source, which it has not opened.
    read += [name for name in depfile.prerequisites(Path(compiled["assembled"])) if name[0] == "/"]
    if files := depfile.undeclared(read, compiled["declared"], compiled["local"]):
        raise JaxwrightError(
            f"{compiled['source']} reads {files[0]}, which is not declared. An edit to that file "
            "would not be seen.",
            "List it under `headers` in kernels.toml. In a BUILD file, add it to `hdrs`, and name "
            "it by a relative path.",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=("cpu", "cuda"))
    for path in ("job", "exports", "handlers"):
        parser.add_argument(path, type=Path)
    args = parser.parse_args()

    folders = []
    for library in json.loads(args.job.read_bytes()):
        for compiled in library["objects"]:
            check_inputs(compiled)
        objects = {Path(one["object"]): one["name"] for one in library["objects"]}
        named, is_required = library["named"], library["require_handler"]
        folders.append(CompiledFolder(library["name"], objects, named, is_required))
    handlers = handlers_of(folders, ".cu" if args.platform == "cuda" else ".cc")
    args.handlers.write_text(json.dumps(handlers))
    symbols = "; ".join(sorted(set(handlers.values())))
    args.exports.write_text(f"{{ global: {symbols}; local: *; }};\n")


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
