name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  binaries:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux runners, so that the dynamic builds need an old glibc.
        include:
          - { name: linux-x86_64-static, runner: ubuntu-22.04, features: "" }
          - { name: linux-aarch64-static, runner: ubuntu-22.04-arm, features: "" }
          - { name: linux-x86_64-wgpu, runner: ubuntu-22.04, features: wgpu }
          - { name: linux-x86_64-cuda, runner: ubuntu-22.04, features: "cuda,wgpu" }
          - { name: macos-aarch64-wgpu, runner: macos-14, features: wgpu }
    env:
      NAME: lcembed-${{ matrix.name }}
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - name: Build and check the static binary
        if: matrix.features == ''
        run: |
          scripts/build-static
          sudo scripts/check-static
          mkdir "$NAME"
          cp target/static/lcembed "$NAME"
      - name: Build with GPU backends
        if: matrix.features != ''
        env:
          CARGO_PROFILE_RELEASE_STRIP: symbols
        run: |
          cargo build --release --locked --package lcembed-cli --features "$FEATURES"
          mkdir "$NAME"
          cp target/release/lcembed "$NAME"
      - name: Start it and pack it
        run: |
          "$NAME/lcembed" devices
          cp README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz
          if-no-files-found: error

  wheels:
    name: wheel-${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-22.04, features: default }
          - { name: linux-aarch64, runner: ubuntu-22.04-arm, features: default }
          - { name: macos-aarch64, runner: macos-14, features: default }
          - { name: linux-x86_64-wgpu, runner: ubuntu-22.04, features: wgpu, label: wgpu }
          - { name: linux-x86_64-cuda, runner: ubuntu-22.04, features: "cuda,wgpu", label: cuda }
          - { name: macos-aarch64-wgpu, runner: macos-14, features: wgpu, label: wgpu }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install "$(grep ^maturin tests/requirements/ci-python.txt)"
      - name: Label the version, so that the wheels of one platform differ in name
        if: matrix.label
        env:
          LABEL: ${{ matrix.label }}
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          sed -i.old "s/^dynamic = .*/version = \"$version+$LABEL\"/" pyproject.toml
      - name: Build
        env:
          FEATURES: ${{ matrix.features }}
        run: maturin build --release --locked --strip --features "$FEATURES" --out dist
      - name: Install it and start it
        run: |
          pip install dist/*.whl
          lcembed devices
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.name }}
          path: dist/*.whl
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [binaries, wheels]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
