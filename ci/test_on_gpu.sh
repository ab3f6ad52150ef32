#!/usr/bin/env bash
# Smoke-tests one set of a release on this machine's GPU, and fails if there is none.
set -euo pipefail
usage="usage: ci/test_on_gpu.sh FOLDER CUDA_MAJOR [FLAGS]"
folder="${1:?$usage}"
cuda="${2:?$usage}"
shift 2

python="${PYTHON:-python3}"
abi=$("$python" -c 'import sys; print(f"cp3{sys.version_info.minor}{sys.abiflags}")')
(cd "$folder" && sha256sum --check --quiet SHA256SUMS)
shopt -s nullglob
wheels=("$folder"/jaxlib-*-"$abi"-*.whl "$folder"/jax_cuda"$cuda"_plugin-*-"$abi"-*.whl)
wheels+=("$folder"/jax_cuda"$cuda"_pjrt-*.whl)
if [[ ${#wheels[@]} -eq 0 ]]; then
  echo "error: $folder has no wheel for $abi and CUDA $cuda." >&2
  exit 2
fi
exec "$python" "$(dirname "$0")/../build/build.py" smoke "${wheels[@]}" --device=gpu \
  --junit="${folder%/}.gpu.junit.xml" "$@"
