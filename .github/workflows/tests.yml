# actionlint accepts this workflow, but it has not yet been run on GitHub.
# The tests that need the Correlates of War files, Slurm, Kubernetes or S3 run in .ci/run.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # As the README has a user do it: with pip, and the newest releases that it finds.
  install:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, macos-15-intel, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which XGBoost needs on a Mac with Python 3.11
        if: runner.os == 'macOS' && matrix.python == '3.11'
        run: brew install libomp
      - run: python -m pip install -e ".[test]"
      - run: doe run demo --out runs/demo
      - run: doe export runs/demo --out runs/demo.dta
      - run: python -m pytest -m "not slow"
        env:
          PYTHONUTF8: "1"  # the tests, unlike the package, do not name their files' encoding

  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install uv -c requirements.lock -e ".[test,lint,kubernetes,s3,slurm]"
      - run: pre-commit run --all-files --hook-stage manual
      - run: .ci/lowest
      - run: .ci/wheels
