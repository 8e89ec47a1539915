# docs/github-actions.md has the recipes. Inputs travel in variables, and never in a script.
name: rrmatrix
description: Test RocketRide's concurrency claims on your own engine build, or audit your own nodes.

inputs:
  profile:
    description: A profile of the matrix file. By default `pr`, except in an audit.
    default: ""
  matrix:
    description: A matrix file. By default ./matrix.yaml, or else the shipped one.
    default: ""
  engine:
    description: Engines of the matrix file to run, one on each line.
    default: ""
  engine-dir:
    description: The folder of your own engine build. It takes the place of every engine.
    default: ""
  workload:
    description: The folder of a node to run in the benches, in place of the shipped one.
    default: ""
  nodes:
    description: Folders of nodes to audit, one on each line. An audit runs their code.
    default: ""
  pipes:
    description: Pipeline files to audit, one on each line. They may use the nodes above.
    default: ""
  live:
    description: Whether the pipelines may call outside services, as `audit --live`.
    default: "false"
  fake-llm:
    description: Whether a stand-in answers the pipelines' LLM calls, as `audit --fake-llm`.
    default: "false"
  sample:
    description: Files to send through the audited nodes, one on each line.
    default: ""
  config:
    description: The audited nodes' config, as a JSON object.
    default: ""
  baseline:
    description: An earlier run. The job fails if any claim that held in it now fails.
    default: ""
  out:
    description: The run folder. By default a new one in the runner's temp folder.
    default: ""
  name:
    description: Names the artifact and the comment. By default each job has its own.
    default: ""
  upload:
    description: Whether to upload the run, with its report, as an artifact.
    default: "true"
  comment:
    description: '`always`, `never`, or `on-failure` to post only for a failure or a change.'
    default: always

outputs:
  run:
    description: The run folder. The report is in its `report` folder.
    value: ${{ steps.prepare.outputs.out }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
        update-environment: false # The caller's later steps keep their own Python.
    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        working-directory: ${{ github.action_path }} # The caller's files choose no version.
        enable-cache: false
    - name: Install rrmatrix
      id: install
      working-directory: ${{ github.action_path }}
      shell: bash
      run: |
        uv venv --allow-existing --python "$PYTHON" "$VENV"
        uv pip install --python "$VENV" --editable . "nox[uv]"
        echo "python=$(uv python find "$VENV")" >> "$GITHUB_OUTPUT"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        VENV: ${{ runner.temp }}/rrmatrix-venv
    - name: Check the inputs
      id: prepare
      shell: bash
      # With -P, a package named `harness` in the caller's repository is not taken for ours.
      run: '"$PYTHON" -P -m harness ci action prepare'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUTS: ${{ toJSON(inputs) }}
        JOB_INDEX: ${{ strategy.job-index }}
    - name: Install the libraries that the engine links to
      if: steps.prepare.outputs.real == 'true' && runner.os == 'Linux' && runner.environment == 'github-hosted'
      continue-on-error: true # If the engine needs one that is missing, the run names it.
      shell: bash
      run: |
        sudo timeout 150 apt-get update
        sudo timeout 150 apt-get install --yes libc++1 libc++abi1 libgomp1
        # Up to Ubuntu 24.04, libc++1 brings LLVM's libunwind. Later it is a package of its own.
        if [[ $(ldconfig -p) != *"libunwind.so.1 "* ]]; then
          sudo timeout 150 apt-get install --yes llvm-libunwind1
        fi

    - name: Restore the engine's download
      id: cache
      if: steps.prepare.outputs.download
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/rr/engines
        key: engine-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.download }}
    - name: Download the engine
      id: fetch
      if: steps.prepare.outputs.download && steps.cache.outputs.cache-hit != 'true'
      continue-on-error: true # The run tries again, and records the cause as evidence.
      shell: bash
      run: '"$PYTHON" -P -m harness ci action fetch'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUTS: ${{ toJSON(inputs) }}
        RRMATRIX_CACHE: ${{ runner.temp }}/rr
    - name: Save the download, before anything has run in it
      if: steps.fetch.outcome == 'success' && steps.prepare.outputs.save == 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/rr/engines
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - name: Run
      shell: bash
      # With exec, a cancellation's signal reaches nox and not just the shell.
      run: exec "$PYTHON" -P -m harness ci action run
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUTS: ${{ toJSON(inputs) }}
        OUT: ${{ steps.prepare.outputs.out }}
        RRMATRIX_CACHE: ${{ runner.temp }}/rr
    - name: Compare with the baseline
      if: ${{ !cancelled() && steps.prepare.outputs.out && inputs.baseline }}
      shell: bash
      run: '"$PYTHON" -P -m harness report "$OUT" --baseline="$BASELINE" --fail-on-change --out "$OUT/report"'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        OUT: ${{ steps.prepare.outputs.out }}
        BASELINE: ${{ inputs.baseline }}
    - name: Write the step summary
      if: always() && steps.prepare.outputs.out
      shell: bash
      run: '"$PYTHON" -P -m harness ci action summarise'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        OUT: ${{ steps.prepare.outputs.out }}
    - name: Upload the run
      if: always() && steps.prepare.outputs.upload == 'true'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.out }}
        overwrite: true # For a job that is run again.
    - name: Comment
      if: ${{ !cancelled() && steps.prepare.outputs.pull }}
      continue-on-error: true # Without `pull-requests: write` there is still the step summary.
      shell: bash
      run: >-
        "$PYTHON" -P -m harness comment "$OUT/report" --pr "$PULL" --commit "$COMMIT"
        --name "$NAME" ${QUIET:+--on-failure}
      env:
        QUIET: ${{ inputs.comment == 'on-failure' && 'yes' || '' }}
        PYTHON: ${{ steps.install.outputs.python }}
        OUT: ${{ steps.prepare.outputs.out }}
        PULL: ${{ steps.prepare.outputs.pull }}
        NAME: ${{ steps.prepare.outputs.name }}
        COMMIT: ${{ github.event.pull_request.head.sha }}
        GITHUB_TOKEN: ${{ github.token }}
