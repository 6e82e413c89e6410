# Runs a project's tests in a sandbox. Copy this to .github/workflows/.
name: Test

on: [push, pull_request]

permissions:
  contents: read

env:
  # Fail rather than emulate if the runner has no KVM.
  SANDBOX_DRIVER: firecracker

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false
      - name: Install sandbox
        # Pin a commit of your choice in place of main.
        run: go install github.com/sandbox/sandbox/cmd/sandbox@main
      - name: Open KVM to the runner's user
        run: sudo chmod 666 /dev/kvm
      - name: Test
        # --trust accepts the sandbox.toml of the commit under test, which can name commands of the
        # host. Leave it out where a pull request may come from a stranger and the job has secrets.
        run: sandbox run --trust -- make test
