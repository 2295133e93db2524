# On a tag such as v0.1.0: archives and images for x86-64 and Arm, and both charts.
# It needs the variable REGISTRY (HOST/PATH), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  TOWLINE_REGISTRY: ${{ vars.REGISTRY }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the version, and there is a registry
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml && test -n "$TOWLINE_REGISTRY"
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - name: The tests may make user namespaces, and the sandbox finds conda
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          grep -q "^$USER:" /etc/subuid || sudo usermod --add-subuids 500000-565535 --add-subgids 500000-565535 "$USER"
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - run: .ci/run
      - run: PATH="$(tests/tools cargo-deny)" cargo deny check advisories

  images:
    needs: check
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95 && deploy/images/build
      - uses: actions/upload-artifact@v6
        with:
          name: images-${{ matrix.runner }}
          path: target/dist/*.oci.tar

  archives:
    needs: check
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # These programs use the machine's C library, so they are built against an old one that is still supported.
    container: almalinux:9
    steps:
      - uses: actions/checkout@v5
      - run: |
          dnf install --assumeyes gcc
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain 1.95
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: deploy/package
      - uses: actions/upload-artifact@v6
        with:
          name: archive-${{ matrix.runner }}
          path: target/dist/*.tar.gz*

  publish:
    needs: [images, archives]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Push the images and the charts, and make the release
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          GH_TOKEN: ${{ github.token }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          # skopeo reads Docker's login too.
          docker login "${TOWLINE_REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "${TOWLINE_REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          for name in towline towline-agent; do
            image="$TOWLINE_REGISTRY/$name:$version"
            skopeo copy --preserve-digests "oci-archive:$name-$version-linux-x86_64.oci.tar" "docker://$image-amd64"
            skopeo copy --preserve-digests "oci-archive:$name-$version-linux-aarch64.oci.tar" "docker://$image-arm64"
            docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
          done
          tar -xzf "towline-$version-linux-x86_64.tar.gz"
          for chart in towline-hub towline-agent; do
            helm package "towline-$version-linux-x86_64/deploy/charts/$chart"
            helm push "$chart-$version.tgz" "oci://$TOWLINE_REGISTRY/charts"
          done
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz* ./*.oci.tar ./*.tgz
