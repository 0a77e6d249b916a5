name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # tests run the examples of the last release's docs
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run
