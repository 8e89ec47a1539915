name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: Tests and lint on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-latest, macos-latest, ubuntu-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    steps: # One command a step: in Windows' pwsh, a later command hides an earlier one's failure.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: nox -s lint
      - run: nox -s tests
        if: ${{ !cancelled() }}
      - run: nox -s tests "--" -m ci # Quoted, because pwsh may take a bare -- for itself.
        if: ${{ !cancelled() }}
