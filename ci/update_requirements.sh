#!/usr/bin/env bash
# Pins the dependencies in pyproject.toml by hash. Needs uv; pass --upgrade for newer versions.
set -euo pipefail
cd "$(dirname "$0")/.."

pin() {
  uv pip compile --quiet --universal --python-version 3.11 --no-python-downloads \
    --generate-hashes --no-header --no-annotate "$@"
}

pin pyproject.toml --output-file build/requirements.txt "$@"
pin --group dev --constraint build/requirements.txt --output-file ci/requirements.txt "$@"
pin --group buildbox --no-deps --output-file ci/buildbox-requirements.txt "$@"
