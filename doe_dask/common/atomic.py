"""Writing a local file whole or not at all."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PARTIAL = ".partial-"  # readers of Parquet folders pass over names that start with a dot
_PAUSES = (0.05, 0.1, 0.2, 0.5, 1, 1, 2)


def rename_over(source: str | Path, target: str | Path) -> None:
    """`os.replace`, which on Windows fails for as long as a virus scanner has either file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)


@contextmanager
def atomic_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A new file that takes the name `path` only if the block ends well. Makes the folder."""
    partial = Path(path).with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
        rename_over(partial, path)
    finally:
        partial.unlink(missing_ok=True)
