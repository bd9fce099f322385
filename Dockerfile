# Any image with Python 3.11 or newer, its venv module and a shell will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The backend is installed here because an isolated build would fetch it unpinned. pip stays here too.
COPY constraints.txt ./
RUN python3 -m venv /opt/build \
    && /opt/build/bin/pip install --constraint constraints.txt hatchling
# The dependencies take most of the time, so they get a layer that a change to the source leaves cached.
# A read-only root cannot cache bytecode, so it is compiled now, and not tied to file times, which
# image builders may reset.
COPY pyproject.toml release/prune.py ./
RUN python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
        < pyproject.toml > requirements.txt \
    && python3 -m venv --without-pip /opt/cloudctl \
    && /opt/build/bin/pip --python /opt/cloudctl/bin/python install \
        --constraint constraints.txt --only-binary :all: --no-compile --requirement requirements.txt \
    && python3 prune.py /opt/cloudctl/lib/*/site-packages \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/cloudctl/lib
COPY README.md LICENSE ./
COPY cloudctl cloudctl
RUN /opt/build/bin/pip wheel --no-build-isolation --no-deps --wheel-dir dist . \
    && /opt/build/bin/pip --python /opt/cloudctl/bin/python install --no-index --no-compile dist/*.whl \
    && python3 -m compileall -q --invalidation-mode unchecked-hash /opt/cloudctl/lib/*/site-packages/cloudctl

FROM ${BASE_IMAGE}
ARG BASE_IMAGE
LABEL org.opencontainers.image.title="cloudctl" \
      org.opencontainers.image.description="Keeps Kubernetes Nodes and their EC2 instances in step" \
      org.opencontainers.image.version="0.3.0" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.base.name="${BASE_IMAGE}"
COPY --from=build /opt/cloudctl /opt/cloudctl
ENV PATH=/opt/cloudctl/bin:${PATH} PYTHONUNBUFFERED=1
# Numeric, so that the kubelet can see that it is not root.
USER 65532:65532
EXPOSE 10268
ENTRYPOINT ["cloudctl"]
CMD ["run", "--config", "/etc/cloudctl/config.yaml"]
