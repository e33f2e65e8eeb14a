"""Where each of a job's files comes from: its own address, the data folder, or its publisher."""

import os
from collections.abc import Collection, Iterable

from doe_dask.data import downloads
from doe_dask.data.downloads import Published
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.locations import display_name, find_in_folder, is_url
from doe_dask.errors import InputError
from doe_dask.wording import without_credentials

# The major powers are the same in both releases.
_EARLIER_RELEASES = {"majors2024.csv": "majors2016.csv"}


class InputFiles:
    """
    Finds all the files first, so that one message names every one that is missing.

    With a data folder, only files in `ready_made` are ever downloaded: the product chose those.
    """

    def __init__(
        self, names: Iterable[str], data_dir: str | None, ready_made: Collection[str] = ()
    ) -> None:
        self._data_dir = data_dir
        self._origins = {name: _origin(name, data_dir, name in ready_made) for name in names}
        if missing := [name for name, origin in self._origins.items() if origin is None]:
            if data_dir:
                problem = f"The data folder {without_credentials(data_dir)} lacks files."
            else:
                problem = "No data folder is given, and some files cannot be downloaded."
                missing = list(self._origins)
            raise InputError(f"{problem} {self._by_hand(missing)}")

    def read(self, name: str) -> Table:
        origin = self._origins[name]
        if not isinstance(origin, Published):
            return read_table(str(origin))
        try:
            return downloads.download(origin)
        except downloads.DownloadError as error:
            wanted = [name for name, at in self._origins.items() if isinstance(at, Published)]
            raise InputError(f"{error}\n{self._by_hand(wanted)}") from error

    def _by_hand(self, names: list[str]) -> str:
        """What to put where."""
        files = {name: downloads.published(name) for name in names if not _is_address(name)}
        links = list(dict.fromkeys(file.url for file in files.values() if file))
        unpublished = [name for name, file in files.items() if not file]
        folder = "one folder, and name it with --data or DOE_DATA"
        folder = "the data folder" if self._data_dir else folder
        lines = []
        if links:
            these = "this link" if len(links) == 1 else f"these {len(links)} links"
            lines += [f"With a browser, save {these} into {folder}. Zip files can stay zipped."]
            lines += [f"  {link}" for link in links]
        if unpublished:
            folder = "that folder too" if links else folder
            lines += [f"Give these files by their absolute paths, or put them into {folder}:"]
            lines += [f"  {name}" for name in unpublished]
        return "\n".join(lines)


def _is_address(name: str) -> bool:
    return is_url(name) or os.path.isabs(os.path.expanduser(name))


def _origin(name: str, data_dir: str | None, ready_made: bool) -> str | Published | None:
    if _is_address(name):
        return name
    file = downloads.published(name)
    if not data_dir:
        return file
    forms = [name, *(_packed_forms(file) if file else [])]
    forms += [_EARLIER_RELEASES[name]] if ready_made and name in _EARLIER_RELEASES else []
    found = next(filter(None, (find_in_folder(data_dir, form) for form in forms)), None)
    return found or (file if ready_made else None)


def _packed_forms(file: Published) -> list[str]:
    """The zip as it was downloaded, and what a browser or a double click makes of it."""
    if not file.members:
        return []
    archive, path = display_name(file.url), file.members[0]
    outer, *inner = map(display_name, file.members)
    unzipped = dict.fromkeys([path, f"{archive.removesuffix('.zip')}/{path}", outer])
    return ["#".join([start, *inner]) for start in (f"{archive}#{outer}", *unzipped)]
