"""Which installed fonts a figure needs for users' labels, in whatever script."""

from contextlib import suppress

from matplotlib.font_manager import findfont, fontManager, get_font

USUAL = "DejaVu Sans"  # it comes with matplotlib


def choose_fonts(text: str) -> tuple[list[str], set[str]]:
    """The families to try in turn, and the letters that none of them has."""
    usual = get_font(findfont(USUAL))
    lacking = {letter for letter in set(text) if not usual.get_char_index(ord(letter))}
    families = [USUAL]
    for entry in sorted(
        fontManager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name)
    ):
        if not lacking:
            break
        # The font of last resort answers every letter with a box.
        if entry.style == "normal" and "LastResort" not in entry.name.replace(" ", ""):
            with suppress(OSError, RuntimeError):  # removed since it was listed, or of bitmaps
                font = get_font(entry.fname)
                if found := {letter for letter in lacking if font.get_char_index(ord(letter))}:
                    families.append(entry.name)
                    lacking -= found
    return families, lacking
