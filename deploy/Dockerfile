# From the top of the tree:
#   docker build -f deploy/Dockerfile --target hub -t towline:0.1.0 .
#   docker build -f deploy/Dockerfile --target agent -t towline-agent:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Where the images and charts are published, for `towline join` and `towline token create` to name.
ARG TOWLINE_REGISTRY
# One at a time, so that the agent does not get the features that only the hub needs.
RUN cargo build --locked --release -p towline-agent && cargo build --locked --release -p towline

FROM gcr.io/distroless/cc-debian12:nonroot AS base
USER 65532:65532

FROM base AS agent
COPY --from=build /src/target/release/towline-agent /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/towline-agent"]

FROM base AS hub
COPY --from=build /src/target/release/towline /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/towline"]
CMD ["hub"]
