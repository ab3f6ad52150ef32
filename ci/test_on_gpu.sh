#!/usr/bin/env bash
# Smoke-tests one whole set of a release on this machine's GPU, and fails if either is missing.
set -euo pipefail
usage="usage: ci/test_on_gpu.sh FOLDER CUDA_MAJOR [FLAGS]"
folder="${1:?$usage}"
cuda="${2:?$usage}"
shift 2

refuse() {
  echo "error: $1" >&2
  exit 2
}

python="${PYTHON:-python3}"
# Both tags, since cp314-cp314t begins as cp314-cp314 does.
tags=$("$python" -c 'import sys; v = f"cp3{sys.version_info.minor}"; print(f"{v}-{v}{sys.abiflags}")')
platform="*linux*_$(uname -m)"
[[ -f "$folder/SHA256SUMS" ]] || refuse "$folder is not a release: it has no SHA256SUMS."
(cd "$folder" && sha256sum --check --quiet SHA256SUMS)

shopt -s nullglob
wheels=()
for pattern in "jaxlib-*-$tags" "jax_cuda${cuda}_plugin-*-$tags" "jax_cuda${cuda}_pjrt-*"; do
  found=("$folder"/$pattern-$platform.whl)
  [[ ${#found[@]} -eq 1 ]] ||
    refuse "$folder has ${#found[@]} wheels called $pattern-$platform.whl, and the set needs one."
  wheels+=("${found[0]}")
done
for wheel in "${wheels[@]}"; do
  grep -qF " ${wheel##*/}" "$folder/SHA256SUMS" || refuse "SHA256SUMS does not list $wheel."
done

# These come last, so that no flag can turn the job into a test of something else.
exec "$python" "$(dirname "$0")/../build/build.py" smoke "${wheels[@]}" \
  --junit="${folder%/}.gpu.junit.xml" "$@" --python="$python" --device=gpu
