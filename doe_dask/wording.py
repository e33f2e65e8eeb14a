"""Phrases that many messages share."""

import difflib
import re
from collections.abc import Iterable


def nearest(given: str, allowed: Iterable[str], otherwise: str = "", likeness: float = 0.6) -> str:
    """What the user may have meant, or else the choices."""
    choices = sorted(allowed)
    longer = [choice for choice in choices if choice.startswith(f"{given}_")]
    close = longer or difflib.get_close_matches(given.lower(), choices, n=1, cutoff=likeness)
    if close:
        return f"Did you mean '{close[0]}'?"
    return otherwise or f"Choose from: {', '.join(choices)}."


def without_credentials(text: str) -> str:
    """A location or a message, with the user, password and query taken out of each URL in it."""
    # A password may hold any character, so all up to the last "@" before the query goes.
    text = re.sub(r"(?<=://)(?:[^/:]*:[^/]*|(?:(?!://)[^?\s])*)@", "", text)
    return re.sub(r"(://(?:(?!://)[^?\n])*)\?[^\s#\"']+", r"\1", text)
