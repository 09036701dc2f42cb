# Builds the wheel and the stand-alone stride-audit, and tests them. For a tag such as v0.2.0, it
# then attaches both to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev wheel
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: ls build/dist/strideguard-"${GITHUB_REF_NAME#v}"-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: build/dist
          if-no-files-found: error

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-22.04, python: "3.12", torch: cu128 }
          - { system: ubuntu-24.04, python: "3.14", torch: cu130 }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: pip install 'torch>=2.11' --index-url "https://download.pytorch.org/whl/$TORCH"
        env:
          TORCH: ${{ matrix.torch }}
      - run: pip install -r requirements/test.txt
      - run: python -m pytest -rs tests/package
        env:
          STRIDEGUARD_DIST: dist

  draft:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
