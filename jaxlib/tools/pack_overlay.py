"""Compresses one shard of a wheel's overlay."""

import argparse
import json
import sys
from pathlib import Path

from jaxwright.errors import exit_status_of
from jaxwright.wheel import overlay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path, help="a JSON file, beside the files that it lists")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    job = json.loads(args.listing.read_bytes())
    listing = job["files"]
    files = [
        overlay.OverlayFile(entry["path"], args.listing.parent / link, entry["executable"])
        for link, entry in listing.items()
    ]
    in_layer = [entry["path"] for entry in listing.values() if entry["in_layer"]]
    overlay.pack(files, args.output, in_layer, job["machine"])


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
