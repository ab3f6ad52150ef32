#!/usr/bin/env bash
# Makes a proved release in the folder that is named first. Other arguments go to `release`.
set -euo pipefail
folder="${1:?usage: ci/release.sh FOLDER [FLAGS]}"
shift

# The folder is filled only on success, so the results of a failure need a place beside it.
"${PYTHON:-python3}" "$(dirname "$0")/../build/build.py" release \
  --output_path="$folder" --junit="${folder%/}.junit.xml" "$@"

if [[ -n "${GITHUB_STEP_SUMMARY:-}" && -f "$folder/summary.md" ]]; then
  cat "$folder/summary.md" >> "$GITHUB_STEP_SUMMARY"
fi
