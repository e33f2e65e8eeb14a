"""Where each of a job's files comes from: its own address, the data folder, or its publisher."""

import os
from collections.abc import Iterable

from doe_dask.data import downloads
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.locations import find_in_folder, is_url, without_secrets
from doe_dask.errors import InputError


class InputFiles:
    """Finds all the files first, so that one message names every one that is missing."""

    def __init__(self, names: Iterable[str], data_dir: str | None) -> None:
        self._origins = {name: _origin(name, data_dir) for name in names}
        if missing := [name for name, origin in self._origins.items() if origin is None]:
            if data_dir:
                advice = f"The data folder {without_secrets(data_dir)} lacks files. Put them there:"
            else:
                advice = (
                    "No data folder is given, and these files cannot be downloaded. Give each by "
                    "its absolute path, or put all of the job's files in a folder and name it with "
                    "--data or DOE_DATA:"
                )
            raise InputError(advice + _shopping_list(missing))

    @property
    def downloaded(self) -> list[str]:
        return [n for n, origin in self._origins.items() if isinstance(origin, downloads.Published)]

    def read(self, name: str) -> Table:
        origin = self._origins[name]
        if not isinstance(origin, downloads.Published):
            return read_table(str(origin))
        try:
            return downloads.download(origin)
        except downloads.DownloadError as error:
            raise InputError(
                f"{error}\nFetch these files yourself, put them in one folder, and name it with "
                f"--data or DOE_DATA:{_shopping_list(self.downloaded)}"
            ) from error


def _origin(name: str, data_dir: str | None) -> str | downloads.Published | None:
    if is_url(name) or os.path.isabs(os.path.expanduser(name)):
        return name
    return find_in_folder(data_dir, name) if data_dir else downloads.published(name)


def _shopping_list(names: list[str]) -> str:
    files = {name: downloads.published(name) for name in names}
    return "".join(
        f"\n  {name}" + (f", from {file.directions()}" if file else "")
        for name, file in files.items()
    )
