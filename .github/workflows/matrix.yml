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
    env:
      ENGINE: ${{ matrix.engine }}
      SESSION: ${{ matrix.os }}_matrix
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Install the libraries that the engine links to
        if: matrix.real && matrix.os == 'linux'
        timeout-minutes: 5
        run: |
          sudo apt-get update
          sudo apt-get install --yes libc++1 libc++abi1 libgomp1 libunwind-18

      - name: Restore the engine's download
        id: cache
        if: matrix.download
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/rr/bundles
          key: engine-${{ runner.os }}-${{ runner.arch }}-${{ matrix.download }}-${{ hashFiles('provision/archive.py', 'provision/extracted.py', 'provision/releases.json') }}
      - name: Download the engine
        id: fetch
        if: matrix.download && steps.cache.outputs.cache-hit != 'true'
        continue-on-error: true # The run tries again, and records the cause as evidence.
        timeout-minutes: 10
        run: rrmatrix ci fetch "$ENGINE" --profile "$PROFILE"
        env:
          RRMATRIX_CACHE: ${{ runner.temp }}/rr
      - name: Save the download, before anything has run in it
        if: steps.fetch.outcome == 'success' && github.event_name != 'pull_request'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: ${{ runner.temp }}/rr/bundles
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Run the cells
        # Shorter than the job's, which leaves time for the upload.
        timeout-minutes: ${{ github.event_name == 'pull_request' && 35 || 300 }}
        # With exec, a cancellation's signal reaches nox and not just the shell.
        run: exec nox -s "$SESSION" -- --profile "$PROFILE" --engine "$ENGINE" --out runs/job
        env:
          RRMATRIX_CACHE: ${{ runner.temp }}/rr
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
