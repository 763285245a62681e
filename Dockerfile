# Cross-compiles on the builder's own platform, so no emulation is needed:
#   docker buildx build --platform linux/amd64,linux/arm64 -t NAME .
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
ENV RUSTFLAGS="-C target-feature=+crt-static" \
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc

RUN case "$TARGETARCH" in \
        amd64) echo x86_64-unknown-linux-gnu ;; \
        arm64) echo aarch64-unknown-linux-gnu ;; \
        *) echo "no build for '$TARGETARCH': use BuildKit, and amd64 or arm64" >&2; exit 1 ;; \
    esac > /rust-target \
 && rustup target add "$(cat /rust-target)" \
 && if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
        apt-get update && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi

WORKDIR /source
COPY . .
RUN cargo build --release --locked --target "$(cat /rust-target)" \
 && cp "target/$(cat /rust-target)/release/thanos-receive-controller" /

FROM scratch
COPY --from=build /thanos-receive-controller /usr/bin/thanos-receive-controller
COPY LICENSE /LICENSE
# Numeric, so that runAsNonRoot can be checked. Any other user works as well.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/bin/thanos-receive-controller"]
