# From the top of the repository:  docker build -f cluster/Dockerfile -t doe-dask:0.1.0 .
FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY doe_dask doe_dask
COPY jobs jobs
COPY cluster cluster
RUN python -m pip install --no-cache-dir ".[s3]"

RUN useradd --uid 1000 --create-home doe
USER 1000
WORKDIR /home/doe
CMD ["doe", "--help"]
