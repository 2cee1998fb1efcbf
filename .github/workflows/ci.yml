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
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the oldest Rust that the crate supports
        run: |
          rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt
          rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      # The image's own Chromium has no AppArmor profile, so its sandbox cannot start. Chrome's can.
      - name: Use Chrome as Chromium
        run: sudo ln -sf /usr/bin/google-chrome /usr/bin/chromium
      - run: bash .ci/run
