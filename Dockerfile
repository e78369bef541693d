# The same layout as the image that `make dist` writes without Docker. The tests compare the two, but do not build this one.
#
#   docker buildx build --build-arg VERSION=v0.1.0 --tag elbowroom:v0.1.0 .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/elbowroom/elbowroom/internal/version.Version=$VERSION" -o /out/ ./cmd/...

FROM scratch
ARG VERSION=devel
LABEL org.opencontainers.image.title="elbowroom" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /LICENSE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/elbowroom /elbowroom
COPY --from=build /out/elbowroom-controller /elbowroom-controller
USER 65532:65532
ENTRYPOINT ["/elbowroom-controller"]
