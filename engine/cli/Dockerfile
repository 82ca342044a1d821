# From the top of the repository: docker build -f engine/cli/Dockerfile -t phaseline:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path engine/cli --root /out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/phaseline /usr/local/bin/
USER 65532
ENTRYPOINT ["phaseline"]
CMD ["controller", "run", "--store", "cluster", "--state", "/tmp/state"]
