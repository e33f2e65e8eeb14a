"""The predicted probability as a score rises, drawn for a journal."""

import textwrap
import warnings
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.compare.comparison import Comparison
from doe_dask.compare.estimate_tables import closing_notes

FIGURE_ENDINGS = (".png", ".pdf", ".svg")
_COLUMNS = 3
_BARS = 0.12  # of a plot's height
_STYLE = {
    "text.parse_math": False,  # a user's "$" is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "doe",
}
_UNDATED: dict[str, Any] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def draw_curves(results: Sequence[Comparison], file: IO[bytes], ending: str) -> None:
    """A plot for each study and outcome."""
    import matplotlib.style  # slow to import
    from matplotlib.figure import Figure

    plots = [(r, rows) for r in results for _, rows in r.curve.groupby("outcome", sort=False)]
    if empty := [result for result in results if result.curve.empty]:
        raise InputError(f"{empty[0].study.title}: {' '.join(empty[0].effect_notes)}")
    columns = 2 if len(plots) == 4 else min(len(plots), _COLUMNS)
    rows, width = -(-len(plots) // columns), max(5, 3.2 * columns)
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, 3 * rows + 0.6), dpi=200, layout="constrained")
        for position, (result, curve) in enumerate(plots, 1):
            axes = figure.add_subplot(rows, columns, position)
            _plot(axes, result, curve)
            axes.set_title(result.study.title if len(results) > 1 else "")
        note = textwrap.fill(_note(results), int(19 * width))
        figure.supxlabel(note, x=0.01, ha="left", size=6.5, color="0.25")
        figure.savefig(file, format=ending[1:], metadata=_UNDATED.get(ending))


def _plot(axes: Any, result: Comparison, curve: pd.DataFrame) -> None:
    at = curve["at"]
    axes.fill_between(at, curve["low"], curve["high"], color="0.85", linewidth=0)
    axes.plot(at, curve["estimate"], color="black")
    axes.set_ylim(0, min(1.05 * curve[["estimate", "high"]].max(axis=None), 1))
    heights = _BARS * curve["rows_near"] / curve["rows_near"].max()
    axes.vlines(at, 0, heights, color="0.45", linewidth=2, transform=axes.get_xaxis_transform())
    label = f"Probability that {result.outcome} = {curve['outcome'].iloc[0]}"
    axes.set(xlabel=result.study.against, ylabel=textwrap.fill(label, 40))


def _note(results: Sequence[Comparison]) -> str:
    drawn = all(result.draws for result in results)
    band = "includes the spread over draws of the scores" if drawn else "treats the scores as known"
    sentences = [
        "The line is the average prediction of the DOE model when every row is given that score.",
        f"The 95% band {band}. The bars show where the rows lie.",
        *["The scores are not held out."] * any(not result.held_out for result in results),
        *(note for result in results for note in closing_notes(result)),
    ]
    return " ".join(dict.fromkeys(sentences))
