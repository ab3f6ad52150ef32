#!/usr/bin/env bash
# Pins the newest JAX and makes a release on it, to learn early when it moves something.
set -euo pipefail
folder="${1:?usage: ci/release_newest_jax.sh FOLDER [FLAGS]}"
shift

said=$("${PYTHON:-python3}" "$(dirname "$0")/../build/build.py" lock)
echo "$said"
[[ "$said" =~ jax-([0-9][^/]*)\.json ]]
exec "$(dirname "$0")/release.sh" "$folder" --base_version="${BASH_REMATCH[1]}" "$@"
