name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    # Each architecture has a machine of its own kind, so that its binaries can be run.
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Check that the tag names the version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the tools
        run: |
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
          pip install --requirement scripts/requirements.txt
      - run: scripts/dist ${{ matrix.architecture }}
      - name: Try the wheel
        run: |
          pip install dist/*.whl
          cd examples
          tidemark ingest tickets.jsonl --table support.tickets
          tidemark sql "select count(*) as n from support.tickets" --json | grep '{"n":10}'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: |
            dist/*.tar.gz
            dist/*.whl

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Make a draft, for a person to publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum tidemark-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes tidemark-* SHA256SUMS
