name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.command }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.13", command: scripts/test }
          - { os: macos-latest, python: "3.13", command: scripts/test }
          - { os: windows-latest, python: "3.13", command: scripts/test }
          - { os: ubuntu-24.04, python: "3.11", command: .ci/run }
          - { os: ubuntu-24.04, python: "3.11", command: scripts/test-oldest }
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a test runs the examples of the last release
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Use g++ 12, whose code the emulator's counts expect
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --yes g++-12
          sudo ln -sf /usr/bin/g++-12 /usr/local/bin/g++
          sudo ln -sf /usr/bin/gcov-12 /usr/local/bin/gcov
      - name: Install OpenMP, which Treelite needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Test
        env:
          PYTHON: python
        run: bash ${{ matrix.command }}
