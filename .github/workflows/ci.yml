name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
    inputs:
      jax_source:
        description: A JAX repository to compile, as URL@REF. Empty leaves that job out.

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Allow what the tests need
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq nginx-light wine wine64
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/run_tests.sh --thorough

  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.13
            3.12
      - run: >-
          ci/release.sh dist --enable_cuda --python_version=3.12,3.13 --cuda_major_version=12,13
          --strip --verify_reproducible
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist
          compression-level: 0
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: release-results
          path: dist.junit.xml

  other-machines:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      matrix:
        target: [aarch64, darwin_arm64, windows]
    steps:
      - uses: actions/checkout@v5
      - run: ci/release.sh dist --target_cpu=${{ matrix.target }} --python_version=3.12,3.13
      - uses: actions/upload-artifact@v4
        with:
          name: release-${{ matrix.target }}
          path: dist
          compression-level: 0

  # Never for a pull request, whose code would run on our own machine.
  gpu:
    if: vars.HAS_GPU_RUNNER == 'true' && github.event_name != 'pull_request'
    needs: release
    runs-on: [self-hosted, gpu]
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        cuda: [12, 13]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: release
          path: dist
      - run: ci/test_on_gpu.sh dist ${{ matrix.cuda }}

  from-source:
    if: inputs.jax_source
    runs-on: [self-hosted, large]
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: ci/release_from_source.sh dist "$JAX_SOURCE" --enable_cuda
        env:
          JAX_SOURCE: ${{ inputs.jax_source }}
          REMOTE_CACHE: ${{ secrets.REMOTE_CACHE }}
      - uses: actions/upload-artifact@v4
        with:
          name: release-from-source
          path: dist
          compression-level: 0

  newest-jax:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: ci/release_newest_jax.sh dist --enable_cuda --cuda_major_version=13
