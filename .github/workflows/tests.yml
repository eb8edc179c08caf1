name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.x"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which LightGBM and XGBoost need
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: The README's test command
        run: |
          command=$(grep -m1 -E '^python3 -m venv .* -m pytest' README.md | tr -d '\r')
          if [ "$RUNNER_OS" = Windows ]; then
            command=${command//.venv\/bin/.venv/Scripts}
          fi
          bash -c "$command"
