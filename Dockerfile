# docker build -t feditd:0.2.0 .
# docker build -t feditd:0.2.0-cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim-trixie AS build
ARG DEVICE=cpu
# Faust has no wheel for ARM, and compiles a few C extensions there.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python -m venv /opt/feditd
ENV PATH=/opt/feditd/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt HF_HOME=/opt/feditd/huggingface
WORKDIR /src
COPY constraints.txt .
# PyPI's torch brings the CUDA libraries with it; the node supplies the driver.
RUN case "$DEVICE" in \
        cpu) pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
        cuda) pip install torch ;; \
        *) echo "DEVICE is cpu or cuda" >&2; exit 2 ;; \
    esac
COPY . .
RUN pip install .
# With the backbone inside, a container never calls out for it. The rest of the cache makes it start sooner.
RUN python -m feditd.detector.warm_cache && chmod -R a+rX "$HF_HOME"

FROM python:3.11-slim-trixie
# For `feditd backup` and `feditd restore`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/feditd feditd
COPY --from=build /opt/feditd /opt/feditd
ENV PATH=/opt/feditd/bin:$PATH HF_HOME=/opt/feditd/huggingface HF_HUB_OFFLINE=1 HOME=/tmp USER=feditd
# Where some clusters, such as GKE, mount the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001
WORKDIR /var/lib/feditd
EXPOSE 8470
ENTRYPOINT ["feditd"]
CMD ["serve", "--host", "0.0.0.0"]
