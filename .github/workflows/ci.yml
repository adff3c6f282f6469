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
        os: [ubuntu-24.04, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests build earlier releases.
      - name: Let the live tests make their own network
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests build earlier releases.
      - name: Let the live tests make their own network
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq tmux faketime
      - run: xargs tests/live/run --test-threads 3 <tests/live/slow

  windows:
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - name: Keep the recordings' line ends
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: cargo test --locked

  wine:
    runs-on: ubuntu-24.04
    container:
      image: rust:1.95-bookworm
      options: --privileged # Wine runs in namespaces of its own.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: tests/windows/run

  api:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The API is compared with that of earlier releases.
      - uses: actions/cache@v4
        with:
          path: target/cargo-semver-checks
          key: cargo-semver-checks-${{ hashFiles('tests/api') }}
      - run: tests/api

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Cargo cannot fetch from a shallow clone.
      - run: tests/packages minimum
      - run: tests/packages cargo

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The live tests build earlier releases.
      - run: packaging/release
      - name: Let the live tests make their own network
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq tmux
      - run: DIST=target/dist tests/packages binaries --test-threads 2
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
          if-no-files-found: error

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, slow, windows, wine, api, source, packages]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Attach the tested files to a draft release
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
