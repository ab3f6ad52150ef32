#!/usr/bin/env bash
# Sets itself up, then runs the linters and the tests. --thorough adds the slow variations.
# With other arguments it runs only pytest on them.
set -euo pipefail
cd "$(dirname "$0")/.."

python="${PYTHON:-python3}"
pins=$({ cat build/requirements.txt ci/requirements.txt; "$python" -VV; pwd; } | sha256sum)
if [[ ! -f .venv/pins || "$(cat .venv/pins)" != "$pins" ]]; then
  "$python" -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --require-hashes \
    -r build/requirements.txt -r ci/requirements.txt
  echo "$pins" > .venv/pins
fi

# The remote cache is tested against nginx with WebDAV.
if ! PATH="$PATH:/usr/sbin" command -v nginx > /dev/null && [[ $EUID -eq 0 ]]; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends nginx-light
fi

JAXWRIGHT_TEST_TOOLS=$(PYTHONPATH=src .venv/bin/python ci/install_test_tools.py)
export JAXWRIGHT_TEST_TOOLS

case "$*" in
  "") selection=(-m "not thorough") ;;
  --thorough) selection=() ;;
  *) exec .venv/bin/pytest "$@" ;;
esac

.venv/bin/ruff check
.venv/bin/ruff format --check
git ls-files -z -co --exclude-standard '*.bzl' '*.bazel' WORKSPACE |
  xargs -0 "$JAXWRIGHT_TEST_TOOLS/bin/buildifier" -mode=check -lint=warn
"$JAXWRIGHT_TEST_TOOLS/bin/actionlint" .github/workflows/*.yml

# The tests that need no Bazel run beside those that do.
log=$(mktemp)
trap 'rm -f "$log"' EXIT
{ .venv/bin/mypy && .venv/bin/pytest -q "${selection[@]}" tests/unit tests/installed; } &> "$log" &
status=0
.venv/bin/pytest "${selection[@]}" tests/integration || status=$?
wait $! || status=$?
cat "$log"
exit $status
