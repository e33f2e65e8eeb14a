"""How a job differs from the one that a folder already holds."""

from typing import Any

from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.store.manifest import Manifest

# Sections that shape one part of a run alone, and that part.
OWN_SECTIONS = {name: name for name in ("evaluation", "importance", "screen", "williamson")}


def _flat(value: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {key: value}
    return {
        name: leaf
        for part, inner in value.items()
        for name, leaf in _flat(inner, f"{key}.{part}" if key else part).items()
    }


def _settings(manifest: Manifest) -> dict[str, Any]:
    """By dotted key. Files count by their content, so that moving one changes nothing."""
    document = Job.model_validate(manifest.job).model_dump(exclude=set(OWN_SECTIONS))
    for table, key in file_slots(document):
        del table[key]
    hashes = {f"the file for {source.role}": source.sha256 for source in manifest.inputs}
    return {**_flat(document), **hashes}


def differences(old: Manifest, new: Manifest) -> list[str]:
    before, after = _settings(old), _settings(new)
    return sorted(key for key in {*before, *after} if before.get(key) != after.get(key))


def _adds_only(key: str, before: Any, after: Any, old: Manifest) -> bool:
    section, name, *_ = [*key.split("."), ""]
    if section in ("candidates", "features") and name not in old.job[section]:
        return True
    if section == "candidates" and key.endswith(".features"):
        return set(before) <= set(after or [])
    if section == "scoring" and "scores" not in old.parts:
        return True
    if key == "scoring.years":
        return bool(after[0] <= before[0] and before[1] <= after[1])
    if key == "scoring.draws":
        return bool(after > before)
    return key in ("scoring.universe", "scoring.project") and after is True


def conflicts(old: Manifest, new: Manifest) -> list[str]:
    """The differences that make it another job, and not the same one with more in it."""
    before, after = _settings(old), _settings(new)
    changed = differences(old, new)
    return [key for key in changed if not _adds_only(key, before.get(key), after.get(key), old)]
