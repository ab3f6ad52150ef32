"""`python __main__.py FOLDER` makes the calls in FOLDER/calls.json, one answer to a line."""

import sys

if sys.path[0] == __file__.rpartition("/")[0]:
    del sys.path[0]  # Or the probes would shadow the environment's own modules.

import faulthandler
import gc
import importlib.util
import json
import resource
import traceback
from pathlib import Path
from typing import Any

PACKAGE = "jaxwright_probes"


def load_probes() -> Any:
    spec = importlib.util.spec_from_file_location(PACKAGE, Path(__file__).with_name("__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def answer(probes: Any, name: str, arguments: list[Any]) -> dict[str, Any]:
    module, function = name.split(".")
    try:
        probe = getattr(importlib.import_module(f"{PACKAGE}.{module}"), function)
        return {"value": probe(*arguments)}
    except probes.Skipped as reason:
        return {"skip": str(reason)}
    except Exception as error:
        traceback.print_exc()
        return {"error": probes.describe(error), "files": probes.stack_of(error)}


def main(folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash is an answer here.
    faulthandler.enable(all_threads=False)
    probes = load_probes()
    with (folder / "answers.jsonl").open("w", buffering=1) as answers:
        for name, *arguments in json.loads((folder / "calls.json").read_bytes()):
            answers.write(json.dumps(answer(probes, name, arguments)) + "\n")


if __name__ == "__main__":
    gc.disable()  # Collecting takes a quarter of so short a process's time.
    main(Path(sys.argv[1]))
    gc.freeze()
