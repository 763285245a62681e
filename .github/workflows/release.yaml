# On a tag such as v0.4.0, publishes the binaries, the image and the chart under this repository.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  # Apart from the rest, so that a third party's action never gets a token that writes.
  sbom:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # A static binary does not show its crates, but the lock file does.
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: spdx-json
          output-file: sbom.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - uses: actions/upload-artifact@v4
        with:
          name: sbom
          path: sbom.spdx.json

  publish:
    needs: [checks, sbom]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is this version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml
          grep -qxF "version: $version" manifests/chart/Chart.yaml
          grep -qxF "appVersion: $version" manifests/chart/Chart.yaml
          # A registry takes only lower case.
          printf '%s\n' "VERSION=$version" "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Log in to the registry
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"

      - run: docker buildx create --use
      - name: Build the binaries, which the image then takes from the build cache
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --output type=local,dest="$RUNNER_TEMP/root" .
          mkdir dist
          for arch in amd64 arm64; do
            root=$RUNNER_TEMP/root/linux_$arch
            tar -czf "dist/thanos-receive-controller-$VERSION-linux-$arch.tar.gz" \
              -C "$root" LICENSE -C "$root/usr/bin" thanos-receive-controller
          done
      - uses: actions/download-artifact@v4
        with:
          name: sbom
          path: ${{ runner.temp }}/sbom
      - id: image
        name: Publish the image
        run: |
          cp "$RUNNER_TEMP/sbom/sbom.spdx.json" dist/
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --metadata-file "$RUNNER_TEMP/image.json" .
          echo "digest=$(jq -r '."containerimage.digest"' "$RUNNER_TEMP/image.json")" >> "$GITHUB_OUTPUT"
      - name: Publish the chart, with that image as its default
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" manifests/chart/values.yaml
          helm package manifests/chart --destination dist
          helm push "dist/thanos-receive-controller-$VERSION.tgz" "oci://$IMAGE/charts"
          cd dist && sha256sum -- * > "$RUNNER_TEMP/SHA256SUMS" && mv "$RUNNER_TEMP/SHA256SUMS" .

      - uses: actions/attest-build-provenance@v2
        with:
          subject-path: dist/*
      - uses: actions/attest-build-provenance@v2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-sbom@v2
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          sbom-path: dist/sbom.spdx.json
          push-to-registry: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "CHANGELOG.md says what to know before you upgrade."
