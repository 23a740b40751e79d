# Build from the top of the checkout: docker build -f deploy/Dockerfile -t spillway .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /spillway ./cmd/spillway

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /spillway /spillway
USER 65532:65532
ENTRYPOINT ["/spillway"]
