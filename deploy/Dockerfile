# The gpu flavour needs no CUDA base: its wheels bring CUDA's libraries, and the container runtime brings the driver.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG FLAVOUR=cpu
# PyPI's torch brings gigabytes of CUDA libraries that the cpu flavour never loads. Empty takes PyPI's anyway.
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
# pip only warns of an unknown extra, and would leave an image without the services.
RUN case "$FLAVOUR" in cpu | gpu) ;; *) echo "FLAVOUR must be cpu or gpu, not $FLAVOUR." >&2; exit 1 ;; esac
RUN python -m venv /opt/histoloop \
    && if [ "$FLAVOUR" = cpu ] && [ -n "$TORCH_CPU_INDEX" ]; then \
        /opt/histoloop/bin/pip install --no-cache-dir --index-url "$TORCH_CPU_INDEX" torch torchvision; \
    fi
WORKDIR /source
COPY . .
RUN /opt/histoloop/bin/pip install --no-cache-dir ".[$FLAVOUR]"

FROM ${BASE}
# torch looks its user up by number, and fails if there is none.
RUN echo "histoloop:x:10001:10001::/scratch:/usr/sbin/nologin" >> /etc/passwd \
    && echo "histoloop:x:10001:" >> /etc/group \
    && install -d -o 10001 -g 10001 /scratch /spool
COPY --from=build /opt/histoloop /opt/histoloop
ENV PATH=/opt/histoloop/bin:$PATH \
    HOME=/scratch \
    HISTOLOOP_WORKSPACE=/scratch/workspace \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1
# A number, as Kubernetes cannot tell that a name is not root.
USER 10001:10001
WORKDIR /scratch
EXPOSE 7000 8443 9090
ENTRYPOINT ["histoloop"]
CMD ["--help"]
