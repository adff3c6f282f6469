name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests build the baseline commit.
      - run: bash .ci/run

  api:
    runs-on: ubuntu-22.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The API is compared with the baseline commit's.
      - uses: actions/cache@v4
        with:
          path: target/cargo-semver-checks
          key: cargo-semver-checks-${{ hashFiles('tests/api') }}
      - run: tests/api

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, api]
    permissions:
      contents: write
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    env:
      ARCHIVE: ctxswitch-${{ matrix.target }}.tar.gz
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - name: Pack the binary and its man page
        run: |
          cp target/release/ctxswitch .
          ./ctxswitch man > ctxswitch.1
          tar czf "$ARCHIVE" ctxswitch ctxswitch.1 README.md LICENSE
      - name: Attach it to a draft release
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --draft --generate-notes
          gh release upload "$GITHUB_REF_NAME" "$ARCHIVE" --clobber
