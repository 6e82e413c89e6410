# Runs the VM tests and the benchmarks on a runner's KVM, with the pinned Firecracker release.
name: KVM

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # Without this, a runner that lacks KVM would emulate, and pass.
  SANDBOX_DRIVER: firecracker
  AWS_EC2_METADATA_DISABLED: "true"

jobs:
  firecracker:
    strategy:
      fail-fast: false
      matrix:
        target: [test-firecracker, bench]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Open KVM to the runner's user
        run: sudo chmod 666 /dev/kvm
      - name: Boot, save and restore a sandbox
        # The runner has no Firecracker, so this pulls the pinned release.
        run: |
          make build
          bin/sandbox doctor --full | tee doctor.txt
      - name: Run make ${{ matrix.target }}
        env:
          TARGET: ${{ matrix.target }}
        run: |
          # With CI set, a scenario fails rather than skips where the runner lacks one of its programs.
          env -u CI make --silent "$TARGET" | tee result.txt
      - name: Write the summary
        if: ${{ !cancelled() }}
        run: |
          touch doctor.txt result.txt
          { echo '```'; cat doctor.txt; echo; tail -n 300 result.txt; echo '```'; } >>"$GITHUB_STEP_SUMMARY"
