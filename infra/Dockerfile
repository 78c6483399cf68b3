# One image for Prefect, Dask and Ray. From the repository's root:
#   docker build -f infra/Dockerfile -t danlu:cpu .
#   docker build -f infra/Dockerfile -t danlu:cu126 --build-arg TORCH=cu126 .
# PyTorch's cu126 wheels bring CUDA 12.6 and NCCL with them, and still have kernels for V100.
FROM python:3.11.13-slim-bookworm

ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# KubeRay's probes call wget. torch.compile needs the compilers and Python's headers. Without
# libibverbs and its providers, NCCL passes over InfiniBand and RoCE for TCP, in silence.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        g++ gcc libc6-dev ibverbs-providers libibverbs1 tini wget \
    && rm -rf /var/lib/apt/lists/* \
    && test -f /usr/local/include/python3.11/Python.h

COPY requirements.lock /opt/danlu/
RUN pip install --no-deps --index-url "https://download.pytorch.org/whl/${TORCH}" "torch==2.13.0+${TORCH}"
COPY . /opt/danlu/
RUN pip install --constraint /opt/danlu/requirements.lock /opt/danlu \
    && install /opt/danlu/infra/ray-node.sh /usr/local/bin/ \
    && useradd --create-home --uid 1000 danlu \
    && echo '{}' > /home/danlu/ray_bootstrap_config.yaml \
    && install -d -o danlu /home/danlu/run

ENV DO_NOT_TRACK=1 \
    GX_ANALYTICS_ENABLED=false \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    RAY_worker_niceness=0

# GKE mounts the driver, and its NCCL plugin for RDMA, in these folders and tells the loader nothing.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib:/usr/local/gib/lib64 \
    PATH=${PATH}:/usr/local/nvidia/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

USER 1000
# Empty, since Prefect, Dask and Ray put the working folder on the import path.
WORKDIR /home/danlu/run
ENTRYPOINT ["tini", "--"]
CMD ["danlu", "--help"]
