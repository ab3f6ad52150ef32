#!/usr/bin/env bash
# Compiles every wheel from a JAX checkout or URL@REF, and makes a release of them.
set -euo pipefail
usage="usage: ci/release_from_source.sh FOLDER PATH|URL@REF [FLAGS]"
folder="${1:?$usage}"
source="${2:?$usage}"
shift 2

exec "$(dirname "$0")/release.sh" "$folder" --jax_source="$source" --from_source=all \
  ${REMOTE_CACHE:+"--remote_cache=$REMOTE_CACHE"} "$@"
