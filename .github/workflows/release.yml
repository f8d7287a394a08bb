name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Build the krew archives, their manifest and the wheel
        run: |
          python krew/build.py --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/

  archive:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-amd64, runner: ubuntu-latest }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-amd64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-latest }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/
      - name: Run it through a symlink with nothing on PATH, and check that its version is the tag
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          mkdir store bin
          tar -xzf "dist/kubectl-consolidate-$PLATFORM.tar.gz" -C store
          ln -s "$PWD/store/kubectl-consolidate" bin/
          env -i PATH="$PWD/bin" kubectl-consolidate demo
          test "$(bin/kubectl-consolidate version)" = "kubectl-consolidate ${GITHUB_REF_NAME#v}"
      - name: Check what the demo does not load, the client and the system's certificates
        working-directory: store/lib
        run: |
          env -i ../python/bin/python3 -S -c '
          from kubernetes.client import ApiClient
          from yaml import CSafeLoader
          from kubectl_consolidate.sources.live.transport import trusting
          assert trusting(b"", verify=True).get_ca_certs()'

  windows:
    runs-on: windows-latest
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install with pipx, and run the demo
        run: |
          pipx install --python "$(python -c 'import sys; print(sys.executable)')" .
          kubectl-consolidate demo
      - name: Run the quick tests
        env:
          PYTHONUTF8: "1" # the tests read their samples in the default encoding
        run: |
          python -m pip install --editable ".[test]"
          CI=false python -m pytest -n auto --dist worksteal  # with CI=true, tests that need an API server fail

  publish:
    needs: [archive, windows]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/
      - name: Attach them to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
