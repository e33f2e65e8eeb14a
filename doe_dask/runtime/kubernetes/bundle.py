"""A job with its `extends` and overrides resolved, and its local files, ready to travel."""

from pathlib import Path
from typing import NamedTuple

import tomli_w

from doe_dask.data.tables.locations import is_url
from doe_dask.errors import InputError
from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.runtime.kubernetes.submission import refuse_credentials

FOLDER = "/mnt/job"
_CONFIG_MAP_BYTES = 2**20


class Bundle(NamedTuple):
    job: str  # TOML
    files: dict[str, bytes]  # by path within FOLDER


def bundle(job: Job) -> Bundle:
    document = job.model_dump(exclude_none=True)
    places: dict[Path, str] = {}
    for table, key in file_slots(document):
        path = Path(table[key])
        if is_url(table[key]):
            refuse_credentials(f"the job's '{key}'", table[key])
        elif path.is_absolute() and path.is_file():
            # A folder each, since a file's own name tells its format and its release.
            table[key] = f"{FOLDER}/{places.setdefault(path, f'{len(places)}/{path.name}')}"
    try:
        text = tomli_w.dumps(document)
    except TypeError as error:
        raise InputError(f"the job holds a value that a job file cannot: {error}.") from None
    sizes = {path: path.stat().st_size for path in places}
    if sizes and len(text.encode()) + sum(sizes.values()) > _CONFIG_MAP_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the job's local files come to more than the 1 MiB that can travel with it. Move "
            f"{largest} to the cluster's --data folder, and call it '{largest.name}' in the job."
        )
    return Bundle(text, {place: path.read_bytes() for path, place in places.items()})
