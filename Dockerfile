# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM $BASE AS build
WORKDIR /src
ENV AUTHROUTE_CACHE_DIR=/opt/authroute/kernels
# For any x86-64 or arm64 host, so that the kernels compiled here need no compiling there.
ENV NUMBA_CPU_NAME=generic
COPY deploy/requirements.txt deploy/
RUN python3 -m venv /opt/authroute \
    && /opt/authroute/bin/pip install --no-cache-dir --no-deps -r deploy/requirements.txt
COPY pyproject.toml README.md ./
COPY sidecar sidecar
COPY clients/python clients/python
RUN /opt/authroute/bin/pip install --no-cache-dir --no-deps . \
    && /opt/authroute/bin/pip check \
    && /opt/authroute/bin/authroute compile --all

FROM $BASE
COPY --from=build /opt/authroute /opt/authroute
RUN groupadd --gid 10001 authroute \
    && useradd --uid 10001 --gid 10001 --no-create-home authroute \
    && install -d -o authroute -g authroute /var/lib/authroute /run/authroute
ENV PATH=/opt/authroute/bin:$PATH
ENV AUTHROUTE_CACHE_DIR=/opt/authroute/kernels
ENV NUMBA_CPU_NAME=generic
ENV AUTHROUTE_TARGET=unix:/run/authroute/authroute.sock
ENV AUTHROUTE_SUPERVISE=1
USER 10001:10001
HEALTHCHECK CMD ["authroutectl", "health", "--live"]
ENTRYPOINT ["authroute"]
CMD ["serve", "--listen", "unix:/run/authroute/authroute.sock", "--state-dir", "/var/lib/authroute"]
