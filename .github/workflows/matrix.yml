# What runs is in matrix.yaml. docs/github-actions.md explains these jobs.
name: Matrix

on:
  pull_request:
  push: # Makes the baseline, and fills the engine cache.
    branches: [main]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
    inputs:
      profile:
        description: A profile of matrix.yaml
        default: full
        required: true
      engine-version:
        description: A release to run in place of matrix.yaml's, such as 3.3.0
        required: false

permissions: {}

concurrency:
  # Manual runs differ by their inputs, so none cancels another.
  group: matrix-${{ github.event_name }}-${{ inputs.profile && github.run_id || github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  matrix:
    name: Matrix
    permissions:
      contents: read
      actions: read # To find and download the baseline.
    uses: ./.github/workflows/compare.yml
    with:
      profile: ${{ inputs.profile || (github.event_name == 'schedule' && 'full' || 'pr') }}
      engine-version: ${{ inputs.engine-version }}
      minutes: ${{ github.event_name == 'pull_request' && 50 || 315 }}
      name: ""
      comment: never # comment.yml does, also for a fork.

  history:
    name: History
    needs: matrix
    if: ${{ !cancelled() && github.event_name == 'schedule' }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      actions: read # To find and download the earlier runs.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Find the weekly runs that still have their evidence
        id: weekly
        run: rrmatrix ci weekly-runs matrix.yml
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Download them
        # One that fails leaves an empty folder, which the history names.
        run: |
          for run in $RUNS; do
            week="$RUNNER_TEMP/weeks/$run"
            gh run download "$run" --pattern 'run-*' --dir "$week" || rm -rf "$week"
            mkdir -p "$week"
          done
        env:
          RUNS: ${{ steps.weekly.outputs.runs }}
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
      - name: Write the history
        run: rrmatrix ci history "$RUNNER_TEMP/weeks" --out runs/history
      - name: Upload the history
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: history
          path: runs/history
          overwrite: true
