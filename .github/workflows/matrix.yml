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

env:
  PROFILE: ${{ inputs.profile || (github.event_name == 'schedule' && 'full' || 'pr') }}
  RR_ENGINE_VERSION: ${{ inputs.engine-version }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: plan
        run: rrmatrix ci plan --profile "$PROFILE"

  run:
    name: ${{ matrix.engine }} on ${{ matrix.os }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ github.event_name == 'pull_request' && 60 || 330 }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Run the cells
        uses: ./
        # Shorter than the job's, which leaves time for the upload.
        timeout-minutes: ${{ github.event_name == 'pull_request' && 50 || 315 }}
        with:
          profile: ${{ env.PROFILE }}
          engine: ${{ matrix.engine }}
          out: runs/job
          upload: false # The action's own steps would share its timeout.
          comment: false # comment.yml makes one of all the jobs.
      - name: Upload the evidence
        if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.artifact }}
          path: |
            runs/job
            !runs/job/report
          overwrite: true # For a job that is run again.

  report:
    name: Report
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # To find and download the baseline.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Find the baseline
        id: baseline
        if: github.event_name == 'pull_request'
        continue-on-error: true
        run: rrmatrix ci baseline matrix.yml
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Download the baseline
        if: steps.baseline.outputs.run
        continue-on-error: true
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: run-*
          path: ${{ runner.temp }}/baseline
          run-id: ${{ steps.baseline.outputs.run }}
          github-token: ${{ github.token }}
      - name: Download the runs
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: run-*
          path: ${{ runner.temp }}/arrived
      - name: Judge what arrived
        if: ${{ !cancelled() }}
        run: >-
          rrmatrix ci report "$RUNNER_TEMP/arrived" --baseline "$RUNNER_TEMP/baseline"
          --profile "$PROFILE" --out runs/report --check
      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: report
          path: runs/report
          overwrite: true

  history:
    name: History
    needs: run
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
