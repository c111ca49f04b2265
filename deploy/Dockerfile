# From the top of the checkout:
#   docker build -f deploy/Dockerfile -t halfbyte .                       # CPUs and NVIDIA's GPUs
#   docker build -f deploy/Dockerfile -t halfbyte:rocm --target rocm .    # AMD's GPUs
#
# NOT BUILT WITH DOCKER. The commands of the stages `build` and `server` were run in fresh Debian 12
# roots. The stage `rocm` has never been run.

ARG ROCM_IMAGE=rocm/dev-ubuntu-22.04:7.0

FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /src
COPY . .
RUN make package

FROM debian:12-slim AS server
COPY --from=build /src/build/halfbyte_*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/halfbyte_*.deb \
    && rm -rf /tmp/halfbyte_*.deb /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /cache
# Models from the hub and tuning tables
ENV XDG_CACHE_HOME=/cache
VOLUME /cache
USER 10001:10001
EXPOSE 30000
ENTRYPOINT ["halfbyte"]
CMD ["serve", "--model-path", "/usr/share/halfbyte/tiny-glm", "--host", "0.0.0.0"]

# Its C library must be no newer than Debian 12's.
FROM ${ROCM_IMAGE} AS rocm-runtime

# NVIDIA's container toolkit lends a container the driver. AMD's runtime has to be in the image.
FROM server AS rocm
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libdrm-amdgpu1 libelf1 libnuma1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=rocm-runtime /opt/rocm/lib/ /opt/rocm/lib/
ENV LD_LIBRARY_PATH=/opt/rocm/lib
USER 10001:10001

# The default target
FROM server
