#!/usr/bin/env bash
# Sets itself up, then runs the linters and the tests. --thorough adds the slow variations.
# With other arguments it runs only pytest on them.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE  # Many images set it, and `import jax` then takes twice as long.

python="${PYTHON:-python3}"
pins=$({ cat build/requirements.txt ci/*requirements.txt; "$python" -VV; pwd; } | sha256sum)
if [[ ! -f .venv/pins || "$(cat .venv/pins)" != "$pins" ]]; then
  "$python" -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --require-hashes \
    -r build/requirements.txt -r ci/requirements.txt
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --require-hashes \
    --no-deps --no-compile --target .venv/buildbox -r ci/buildbox-requirements.txt
  echo "$pins" > .venv/pins
fi

# The remote cache is tested against nginx with WebDAV.
if ! PATH="$PATH:/usr/sbin" command -v nginx > /dev/null && [[ $EUID -eq 0 ]]; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends nginx-light
fi

# The thorough tests run the Windows jaxlib under Wine.
if [[ "$*" == --thorough || "$*" == *test_windows* ]] && ! command -v wine > /dev/null && [[ $EUID -eq 0 ]]; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends wine wine64
fi

JAXWRIGHT_TEST_TOOLS=$(PYTHONPATH=src .venv/bin/python ci/install_test_tools.py)
export JAXWRIGHT_TEST_TOOLS

case "$*" in
  "") selection=(-m "not thorough" --dist=loadgroup) ;;
  --thorough) selection=(--dist=loadfile) ;;  # One Bazel server would leave a core idle.
  *) exec .venv/bin/pytest "$@" ;;
esac

lint() {
  .venv/bin/ruff check
  .venv/bin/ruff format --check
  git ls-files -z -co --exclude-standard '*.bzl' '*.bazel' '*WORKSPACE' |
    xargs -0 "$JAXWRIGHT_TEST_TOOLS/bin/buildifier" -mode=check -lint=warn
  "$JAXWRIGHT_TEST_TOOLS/bin/actionlint" .github/workflows/*.yml
  PYTHONPATH=src .venv/bin/lint-imports --no-cache
  .venv/bin/mypy
}

# The tests begin by waiting for downloads, so the linters run beside them.
lint > .venv/lint.log 2>&1 &
linters=$!

# A file's tests share servers and environments, so each file stays on one worker. The slow ones
# go first.
status=0
.venv/bin/pytest "${selection[@]}" --numprocesses=2 --no-loadscope-reorder \
  --durations=15 tests/integration tests/installed tests/unit || status=$?
wait "$linters" || status=$?
cat .venv/lint.log
exit "$status"
