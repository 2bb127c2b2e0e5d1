name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    env:
      CCACHE_DIR: ${{ github.workspace }}/build-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements-dev.txt
      - uses: actions/cache@v4
        with:
          path: |
            build-cache
            ~/.cache/aneroid-dev/*-passes
          key: ${{ matrix.os }}-${{ github.sha }}
          restore-keys: ${{ matrix.os }}-
      - run: ./demo
      - run: ./test
      - name: Have Core ML judge every form
        if: runner.os == 'macOS'
        run: PYTHONPATH=build/python .venv/bin/python -m aneroid.device --record recording.jsonl
      - uses: actions/upload-artifact@v4
        if: always() && runner.os == 'macOS'
        with:
          name: recording
          path: recording.jsonl
      - run: scripts/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
      - run: scripts/lint
        if: runner.os == 'Linux'
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - run: scripts/build-macos
        if: runner.os == 'Linux'
