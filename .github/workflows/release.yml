name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  goldens:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, features: default }
          - { runner: ubuntu-24.04-arm, features: default }
          - { runner: windows-2025, features: default }
          - { runner: macos-15, features: wgpu, gpus: wgpu }
          - { runner: ubuntu-24.04, features: "cuda,wgpu", gpus: wgpu }
    env:
      FEATURES: ${{ matrix.features }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - name: Test on the processor
        run: cargo test --release --locked --features "$FEATURES" --test goldens --test released --test twins
      - name: Install a software adapter
        if: matrix.gpus && runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends libvulkan1 mesa-vulkan-drivers
      - name: Test on the GPU backend
        if: matrix.gpus
        env:
          LCEMBED_TEST_DEVICES: ${{ matrix.gpus }}
        run: cargo test --release --locked --features "$FEATURES" --test goldens --test gpu_kernels
      - name: Test CUDA on the simulated driver
        if: contains(matrix.features, 'cuda')
        env:
          LCEMBED_TEST_DEVICES: cuda
          CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER: ${{ github.workspace }}/tests/simulated_cuda/run
        run: |
          python3 -m venv "$RUNNER_TEMP/cuda"
          export PATH="$RUNNER_TEMP/cuda/bin:$PATH"
          pip install --requirement tests/requirements/ci-cuda.txt
          cargo test --release --locked --features "$FEATURES" --test goldens --test gpu_kernels

  binaries:
    name: ${{ matrix.name }}
    needs: goldens
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64-static, runner: ubuntu-24.04, features: "" }
          - { name: linux-aarch64-static, runner: ubuntu-24.04-arm, features: "" }
          - { name: linux-x86_64-gpu, runner: ubuntu-24.04, features: "cuda,wgpu" }
          - { name: macos-aarch64-wgpu, runner: macos-15, features: wgpu }
    env:
      CARGO_PROFILE_RELEASE_STRIP: symbols
      NAME: lcembed-${{ matrix.name }}
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v6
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
      - name: Build with GPU backends, for the glibc of RHEL 8
        if: matrix.features != '' && runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          export PATH="$RUNNER_TEMP/zig/bin:$PATH"
          pip install --requirement tests/requirements/release.txt
          cargo zigbuild --release --locked --package lcembed-cli --features "$FEATURES" \
            --target x86_64-unknown-linux-gnu.2.28
          mkdir "$NAME"
          cp target/x86_64-unknown-linux-gnu/release/lcembed "$NAME"
      - name: Build with GPU backends
        if: runner.os == 'macOS'
        run: |
          cargo build --release --locked --package lcembed-cli --features "$FEATURES"
          mkdir "$NAME"
          cp target/release/lcembed "$NAME"
      - name: Start it and pack it
        run: |
          "$NAME/lcembed" devices
          cp README.md LICENSE-APACHE LICENSE-MIT "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz
          if-no-files-found: error

  wheels:
    name: wheel-${{ matrix.name }}
    needs: goldens
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04, features: default }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm, features: default }
          - { name: macos-aarch64, runner: macos-15, features: default }
          - { name: linux-x86_64-gpu, runner: ubuntu-24.04, features: "cuda,wgpu", label: gpu }
          - { name: macos-aarch64-wgpu, runner: macos-15, features: wgpu, label: wgpu }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install --requirement tests/requirements/release.txt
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
        run: scripts/build-wheel --features "$FEATURES" --out dist
      - name: Install it and embed with it
        run: |
          pip install dist/*.whl
          lcembed embed examples/curves.csv -o "$RUNNER_TEMP/out.parquet"
      - name: Pack the source
        if: matrix.name == 'linux-x86_64'
        run: maturin sdist --out dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.name }}
          path: dist/*
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [binaries, wheels]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
