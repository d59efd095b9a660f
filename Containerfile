# podman build -t hearth .    With --build-arg CUDA=OFF it is built sooner, for the CPU alone.
FROM debian:12-slim AS base
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN apt-get update && apt-get install -y --no-install-recommends make curl git
WORKDIR /source
COPY . .
ARG CUDA=ON
RUN make install PREFIX=/opt/hearth CUDA=$CUDA

FROM base
COPY --from=build /opt/hearth /opt/hearth
ENV PATH=/opt/hearth/bin:/opt/hearth/libexec/hearth:$PATH
# NVIDIA's container toolkit mounts the parts of the driver that are named here.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8080
ENTRYPOINT ["llama-server"]
