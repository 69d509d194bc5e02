name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y python3-venv && rustup component add clippy rustfmt
      - run: .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      - run: pip install -r .ci/requirements.txt
      - run: cargo test --locked
      - run: cargo build --locked --release
      - uses: PyO3/maturin-action@v1
        with:
          args: --locked --release --out dist
      - run: pip install dist/*.whl && pytest
      - uses: actions/upload-artifact@v4
        with:
          name: recon-${{ matrix.os }}
          path: |
            dist/*.whl
            target/release/recon
            target/release/recon.exe
