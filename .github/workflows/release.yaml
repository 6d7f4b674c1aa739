# Pushing a tag such as v0.2.0 publishes that version. The repository's variable REGISTRY names the
# host and path to publish to, and its secrets REGISTRY_USER and REGISTRY_PASSWORD sign in there.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the package's version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - run: .ci/run

  image-and-chart:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Sign in
        env:
          USER_NAME: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          host=${REGISTRY:?set the repository variable REGISTRY}
          docker login "${host%%/*}" --username "$USER_NAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${host%%/*}" --username "$USER_NAME" --password-stdin <<<"$PASSWORD"
      - name: Publish the image, and a chart that names it
        run: |
          image=$REGISTRY/queue-visibility:${GITHUB_REF_NAME#v}
          docker buildx build --platform linux/amd64,linux/arm64 -f deploy/Dockerfile -t "$image" --push .
          sed -i "s|^image: .*|image: $image|" deploy/values.yaml
          helm package deploy
          helm push queue-visibility-*.tgz "oci://$REGISTRY/charts"

  wheel:
    needs: image-and-chart
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build
      - name: Attach it to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
