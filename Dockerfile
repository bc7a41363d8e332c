FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY sidecar sidecar
COPY clients/python clients/python
ENV AUTHROUTE_CACHE_DIR=/opt/authroute/kernels
# For any x86-64 or arm64 host, so that the kernels compiled here need no compiling there.
ENV NUMBA_CPU_NAME=generic
RUN python -m venv /opt/authroute
RUN /opt/authroute/bin/pip install --no-cache-dir '.[fleet]'
RUN /opt/authroute/bin/authroute compile --all

FROM python:3.11-slim-bookworm
COPY --from=build /opt/authroute /opt/authroute
RUN useradd --system --uid 10001 --user-group authroute \
    && install -d -o authroute -g authroute /var/lib/authroute /run/authroute
ENV PATH=/opt/authroute/bin:$PATH
ENV AUTHROUTE_CACHE_DIR=/opt/authroute/kernels
ENV NUMBA_CPU_NAME=generic
ENV AUTHROUTE_TARGET=unix:/run/authroute/authroute.sock
USER 10001
HEALTHCHECK CMD ["authroutectl", "health", "--live"]
ENTRYPOINT ["authroute"]
CMD ["serve", "--listen", "unix:/run/authroute/authroute.sock", "--state-dir", "/var/lib/authroute"]
