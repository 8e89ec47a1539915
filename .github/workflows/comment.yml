# A fork's run can't comment, so this one does. It holds a token that can write: it runs only the
# default branch's code, and reads a pull request's runs as data, outside the checkout.
name: Comment

on: # zizmor: ignore[dangerous-triggers] See above.
  workflow_run:
    workflows: [Matrix]
    types: [completed]

permissions: {}

concurrency:
  # One at a time for each pull request, or two could both create the comment.
  group: comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  comment:
    name: Comment
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # To download the runs and the baseline.
      pull-requests: write # To comment.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Find the pull request
        id: pull
        run: rrmatrix ci pull-request
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Find the baseline
        id: baseline
        if: steps.pull.outputs.number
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
        if: steps.pull.outputs.number
        continue-on-error: true # The comment names what is missing.
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: run-*
          path: ${{ runner.temp }}/arrived
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Judge them again, by this branch's claims
        if: steps.pull.outputs.number
        run: >-
          rrmatrix ci report "$RUNNER_TEMP/arrived" --baseline "$RUNNER_TEMP/baseline"
          --profile pr --out runs/report
      - name: Comment
        if: steps.pull.outputs.number
        run: rrmatrix comment runs/report --pr "$NUMBER" --run "$RUN" --commit "$COMMIT"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ steps.pull.outputs.number }}
          RUN: ${{ github.event.workflow_run.id }}
          COMMIT: ${{ github.event.workflow_run.head_sha }}
