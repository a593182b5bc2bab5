name: Weekly

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  exhaustive:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Let tests cut cloud-aware libraries off from the network
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/exhaustive
