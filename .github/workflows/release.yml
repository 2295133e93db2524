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
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version, and there is a registry
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml && test -n "$TOWLINE_REGISTRY"
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run
      - run: PATH="$(tests/tools):$PATH" cargo deny check advisories

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, arch: amd64}
          - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95 && deploy/package
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: target/dist/*.tar.gz*
      - name: Push the images
        env:
          ARCH: ${{ matrix.arch }}
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${TOWLINE_REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          for pair in hub=towline agent=towline-agent; do
            image="$TOWLINE_REGISTRY/${pair#*=}:${GITHUB_REF_NAME#v}-$ARCH"
            docker build -f deploy/Dockerfile --build-arg TOWLINE_REGISTRY --target "${pair%=*}" -t "$image" .
            docker push "$image"
          done

  publish:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Join the images, push the charts, and make the release
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          GH_TOKEN: ${{ github.token }}
        run: |
          version="${GITHUB_REF_NAME#v}"
          docker login "${TOWLINE_REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "${TOWLINE_REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          for name in towline towline-agent; do
            image="$TOWLINE_REGISTRY/$name:$version"
            docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
          done
          tar -xzf "towline-$version-linux-x86_64.tar.gz"
          for chart in towline-hub towline-agent; do
            helm package "towline-$version-linux-x86_64/deploy/charts/$chart"
            helm push "$chart-$version.tgz" "oci://$TOWLINE_REGISTRY/charts"
          done
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz* ./*.tgz
