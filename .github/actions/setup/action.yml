name: Set up
description: Put this checkout's rrmatrix, and nox, on the PATH.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        # Or a caller's repository would choose the versions of Python and uv.
        python-version: "3.11"
        working-directory: ${{ github.action_path }}/../../..
        activate-environment: true
        enable-cache: false # The comment workflow can write, so it runs nothing from a cache.
    - run: uv pip install --editable . "nox[uv]"
      working-directory: ${{ github.action_path }}/../../..
      shell: bash
