ARG BASE_IMAGE=debian:bookworm-slim
ARG CUDA=13

FROM ${BASE_IMAGE} AS build
ARG QAT_JOBS
WORKDIR /opt/qat-train
# The environment has a layer of its own, which outlives changes to the source.
COPY environments environments
COPY scripts/environment.sh scripts/environment.sh
COPY docker/prepare.sh docker/prepare.sh
ARG CUDA
RUN docker/prepare.sh "cuda${CUDA%13}"
COPY . .
ARG QAT_CUDA_ARCHITECTURES
RUN docker/build.sh "cuda${CUDA%13}" /image

FROM ${BASE_IMAGE}
COPY --from=build /image /
WORKDIR /opt/qat-train
# Any user can write to this home, also one that --user names and /etc/passwd lacks.
ENV HOME=/tmp PATH=/opt/qat-train/bin:/usr/local/bin:/usr/bin:/bin
# The CUDA libraries are in the environment. NVIDIA's container runtime adds the driver.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# That runtime refuses a host whose driver is too old: below 580 for CUDA 13, or 525 for CUDA 12.
ARG CUDA
ENV NVIDIA_REQUIRE_CUDA="cuda>=${CUDA}.0"
USER 1000:1000
ENTRYPOINT ["qat-train"]
CMD ["--help"]
