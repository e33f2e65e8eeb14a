"""How a job differs from the one that a folder holds, and which parts outlast it."""

import re
from typing import Any

from doe_dask.data.tables.locations import split_choices
from doe_dask.job.loading import file_slots
from doe_dask.store.manifest import EFFORT, SCORES, Manifest

# Parts that are shaped by a section of the job with their name, which shapes nothing else.
_WITH_A_SECTION = ("evaluation", "importance", "screen", "williamson")


def _flat(value: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {key: value}
    return {
        name: leaf
        for part, inner in value.items()
        for name, leaf in _flat(inner, f"{key}.{part}" if key else part).items()
    }


def _settings(manifest: Manifest) -> dict[str, Any]:
    """By dotted key. Files count by content and choices, so moving one changes nothing."""
    document = manifest.job.model_dump(exclude=set(_WITH_A_SECTION))
    for table, key in file_slots(document):
        table[key] = split_choices(table[key])[1] or None
    hashes = {f"the file for {source.role}": source.sha256 for source in manifest.inputs}
    return {**_flat(document), **hashes}


def differences(old: Manifest, new: Manifest) -> dict[str, tuple[Any, Any]]:
    before, after = _settings(old), _settings(new)
    pairs = {key: (before.get(key), after.get(key)) for key in sorted({*before, *after})}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _shared_differences(old: Manifest, new: Manifest) -> list[str]:
    """In the settings that all the parts of a folder must have in common."""
    return [
        key
        for key in differences(old, new)
        if key == "scoring.hold_out" or not (key in EFFORT or key.startswith("scoring."))
    ]


def _is_of_new_table(key: str, old: Manifest) -> bool:
    found = re.match(r"(?:the file for )?covariates\.(\w+)", key)
    return bool(found and found[1] not in old.job.covariates)


def _adds_only(key: str, before: Any, after: Any, old: Manifest) -> bool:
    section, name, *_ = [*key.split("."), ""]
    if section in ("candidates", "features") and name not in getattr(old.job, section):
        return True
    if section == "candidates" and key.endswith(".features"):
        return set(before) <= set(after or [])
    if key in EFFORT:
        return SCORES not in old.parts
    if section == "scoring" and not old.parts.get(SCORES) and name != "hold_out":
        return True
    if key == "scoring.years":
        return bool(after[0] <= before[0] and before[1] <= after[1])
    if key == "scoring.draws":
        return bool(after > before)
    return key in ("scoring.universe", "scoring.project") and after is True


def conflicts(old: Manifest, new: Manifest, part: str) -> list[str]:
    """The differences that make it another job, and not the same one with more in it."""
    if part == "screen" and set(old.parts) == {part}:
        return [key for key in _shared_differences(old, new) if not _is_of_new_table(key, old)]
    if part != SCORES:
        return _shared_differences(old, new)
    changed = differences(old, new)
    return [
        key for key, (before, after) in changed.items() if not _adds_only(key, before, after, old)
    ]


def upgrades(old: Manifest, new: Manifest, made: str, making: str) -> list[str]:
    """How the software that `made` one part differs from that which is `making` one now."""
    before, after = old.origin(made).software, new.origin(making).software
    # A library that only one of them names belongs to a candidate that only one of them has.
    changed = sorted(name for name in before.keys() & after if before[name] != after[name])
    return [f"{name} {before[name]}, now {after[name]}" for name in changed]


def is_same_part(old: Manifest, new: Manifest, part: str) -> bool:
    """Whether making `part` for `new` would give just what `old` holds."""
    if not old.parts.get(part) or upgrades(old, new, part, part):
        return False
    if old.origin(part).model_copy(update={"versions": new.versions}) != new.origin(part):
        return False
    if part == SCORES:
        return not differences(old, new)
    if part in _WITH_A_SECTION and getattr(old.job, part) != getattr(new.job, part):
        return False
    same_rival = part != "evaluation" or old.against == new.against
    return same_rival and not _shared_differences(old, new)


def _lasting_parts(old: Manifest, new: Manifest, part: str) -> list[str]:
    if _shared_differences(old, new):
        return []
    others = [name for name, listed in old.parts.items() if listed and name != part]
    if part != SCORES:
        return others
    # An evaluation by other code would pass for a test of these scores.
    return [name for name in others if not upgrades(old, new, name, part)]


def combine(old: Manifest | None, new: Manifest, part: str) -> Manifest:
    """The manifest of a folder in which `new` makes `part`, beside the parts that outlast it."""
    combined = new.model_copy(deep=True)
    if old and (lasting := _lasting_parts(old, new, part)):
        if SCORES in lasting:  # run.json speaks first of the scores, where there are any
            combined = old.model_copy(deep=True, update={"format_version": new.format_version})
        sources = {**dict.fromkeys(lasting, old), part: new}
        sections = {
            name: getattr(m.job, name) for name, m in sources.items() if name in _WITH_A_SECTION
        }
        combined.job = combined.job.model_copy(update=sections)
        combined.against = sources.get("evaluation", new).against
        combined.parts = {name: old.parts[name] for name in lasting}
        combined.origins = {name: old.origin(name) for name in lasting}
        combined.stages = old.stages_of(lasting)
    combined.parts[part], combined.origins[part] = None, new.origin(part)
    return combined
