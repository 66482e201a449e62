FROM docker.io/library/rust:1.95-slim-trixie AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked && cp target/release/metergate /metergate

FROM docker.io/library/debian:trixie-slim
# The certificates are for TLS to backends and stores; curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/metergate --shell /usr/sbin/nologin metergate \
    && install -d -o metergate -g metergate /var/lib/metergate
COPY --from=build /metergate /usr/local/bin/metergate
COPY config/container.yaml /etc/metergate/container.yaml
ENV METERGATE_CONFIG=/etc/metergate/container.yaml
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/metergate
VOLUME /var/lib/metergate
EXPOSE 8080 8081 9090
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:9090/readyz"]
ENTRYPOINT ["metergate"]
CMD ["serve"]
