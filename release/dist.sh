#!/bin/sh
# `make dist`: fills dist/ with the wheel, the chart, an SBOM and their checksums.
set -eu
version=$(python -c 'import cloudctl; print(cloudctl.__version__)')
helm=$(python -c 'from cloudctl.sandbox.binaries import find_binaries; print(find_binaries("helm")["helm"])')
installed=$(mktemp -d)
trap 'rm -rf "$installed"' EXIT
rm -rf dist

uv build --quiet --wheel --build-constraints constraints.txt --no-create-gitignore
"$helm" package charts/cloudctl --destination dist > /dev/null

# The SBOM describes an install of this wheel at the image's pins. An install by path would record the path.
uv venv --quiet --python "$(command -v python)" "$installed"
uv pip install --quiet --python "$installed" --constraint constraints.txt --requirements pyproject.toml
uv pip install --quiet --python "$installed" --no-index --find-links dist "cloudctl==$version"
# The tool cannot read a dynamic version.
sed "s/^dynamic = .*/version = \"$version\"/" pyproject.toml > "$installed/pyproject.toml"
uv tool run --quiet --constraints constraints.txt --from cyclonedx-bom cyclonedx-py environment "$installed" \
    --pyproject "$installed/pyproject.toml" --output-reproducible --output-file "dist/cloudctl-$version.cdx.json"

cd dist
# By name, so that a file of another version fails the build.
sha256sum "cloudctl-$version-py3-none-any.whl" "cloudctl-$version.tgz" "cloudctl-$version.cdx.json" > SHA256SUMS
cat SHA256SUMS
