# From the top of the repository:
#   docker build --platform linux/amd64 -f cluster/Dockerfile -t doe-dask:0.3.0 .
FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY doe_dask doe_dask
COPY jobs jobs
COPY cluster cluster
RUN python -m pip install --no-cache-dir -c requirements.lock ".[s3]"

RUN useradd --uid 1000 --create-home doe && install -d -o doe /opt/kernels
USER 1000
WORKDIR /home/doe

# Machine code is kept for one kind of processor. Naming a kind that every node can run, and not
# the builder's own, lets them all use it. x86-64-v3 needs AVX2; `generic` runs anywhere.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/kernels
RUN doe run demo --out demo --workers 1 && rm -r demo

CMD ["doe", "--help"]
