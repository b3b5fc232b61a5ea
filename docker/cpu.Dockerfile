ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
ARG QAT_JOBS
WORKDIR /opt/qat-train
# The environment has a layer of its own, which outlives changes to the source.
COPY environments environments
COPY scripts/environment.sh scripts/environment.sh
COPY docker/prepare.sh docker/prepare.sh
RUN docker/prepare.sh cpu
COPY . .
RUN docker/build.sh cpu /image

FROM ${BASE_IMAGE}
COPY --from=build /image /
WORKDIR /opt/qat-train
# Any user can write to this home, also one that --user names and /etc/passwd lacks.
ENV HOME=/tmp PATH=/opt/qat-train/bin:/usr/local/bin:/usr/bin:/bin
USER 1000:1000
ENTRYPOINT ["qat-train"]
CMD ["--help"]
