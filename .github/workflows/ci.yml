name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {versions: locked, python: "3.11"}
          - {versions: newest, python: "3.14"}  # The newest that TFDS's dependencies install on.
          - {versions: lowest, python: "3.11"}
          - {versions: colab, python: "3.13"}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Let tests cut cloud-aware libraries off from the network
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/${{ matrix.versions }}

  # Many tests need Linux's namespaces and signals, so these systems do what a new user would.
  plain-install:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install .
      - run: scae-jax demo
      - run: scae-jax train --config=configs/quickstart.py --config.steps=20
      - name: Resume
        run: scae-jax train --config=configs/quickstart.py --config.steps=30
      - run: scae-jax predict --model=runs/quickstart --input=docs/pictures --output=clusters.csv
