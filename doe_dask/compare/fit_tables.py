"""Comparisons as the paper's Table 4, in text, CSV, LaTeX and JSON."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.compare.comparison import Comparison
from doe_dask.compare.estimators import ESTIMATORS
from doe_dask.data.tables.destination import check_destination, ending, require_new, write_text
from doe_dask.data.tables.locations import without_secrets
from doe_dask.store.layout import SIMULATED_NOTICE

_FIGURES = {
    "n": ("N", ",d"),
    "aic_cinc": ("AIC CINC", ".1f"),
    "aic_doe": ("AIC DOE", ".1f"),
    "vuong": ("Vuong", ".2f"),
    "prl_cinc": ("PRL CINC", ".3f"),
    "prl_doe": ("PRL DOE", ".3f"),
}
_READING = "Lower AIC and higher PRL are better. Vuong above 1.96 favours DOE, below -1.96 CINC."
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def _cells(result: Comparison) -> list[str]:
    values = [(getattr(result, key), style) for key, (_, style) in _FIGURES.items()]
    return [format(value, style) if np.isfinite(value) else "" for value, style in values]


def _notices(results: Sequence[Comparison]) -> list[str]:
    return [SIMULATED_NOTICE] if any(result.simulated for result in results) else []


def _warnings(results: Sequence[Comparison]) -> list[str]:
    return [f"{result.study.title}: {warning}" for result in results for warning in result.warnings]


def as_text(results: Sequence[Comparison]) -> str:
    rows = [_cells(result) for result in results]
    headers = [header for header, _ in _FIGURES.values()]
    table = pd.DataFrame(rows, [result.study.title for result in results], headers).to_string()
    warnings = [f"Warning, {warning}" for warning in _warnings(results)]
    return "\n".join([*_notices(results), table, _READING, *warnings]) + "\n"


def details(result: Comparison) -> str:
    """How one comparison was made, and its coefficients."""
    study, shown = result.study, result.coefficients
    if not shown["equation"].any():
        shown = shown.drop(columns="equation")
    lines = [
        f"{study.title}: {ESTIMATORS[study.model].title} on the outcomes "
        f"{', '.join(result.outcome_levels)}; {result.sides}.",
        *(f"Left out {count:,} row(s): {reason}." for reason, count in result.left_out.items()),
        f"PRL is from {study.repeats} x {study.folds} folds. Standard errors are clustered by "
        f"{study.cluster_by or 'dyad'} ({result.clusters:,} clusters).",
    ]
    formats: Any = {"estimate": "{:.4g}", "se": "{:.4g}", "z": "{:.2f}", "p": "{:.3f}"}
    formats = {name: style.format for name, style in formats.items()}
    for kind, rows in shown.groupby("model"):
        table = rows.drop(columns="model").to_string(index=False, na_rep="", formatters=formats)
        lines += ["", f"{str(kind).upper()} model", table]
    return "\n".join(lines) + "\n"


def _inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(results: Sequence[Comparison]) -> str:
    rows = [
        {
            "study": _inert(result.study.title),
            "model": result.study.model,
            **{key: getattr(result, key) for key in _FIGURES},
            "folds": result.study.folds,
            "repeats": result.study.repeats,
            "projected_rows": result.projected_rows,
            "simulated": int(result.simulated),
            "warnings": _inert(" ".join(result.warnings)),
        }
        for result in results
    ]
    return pd.DataFrame(rows).to_csv(index=False, lineterminator="\n")


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_SIGNS)


def as_latex(results: Sequence[Comparison]) -> str:
    """A tabular that needs no package, with any warnings below it."""
    rows = [
        " & ".join([_latex(result.study.title), *(c.replace("-", "$-$") for c in _cells(result))])
        for result in results
    ]
    lines = [
        r"\begin{tabular}{lrrrrrr}",
        r"\hline",
        r" & & \multicolumn{2}{c}{AIC} & & \multicolumn{2}{c}{PRL} \\",
        r"Study & $N$ & CINC & DOE & Vuong & CINC & DOE \\",
        r"\hline",
        *(rf"{row} \\" for row in rows),
        r"\hline",
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {_latex(n)}}}" for n in _notices(results) + _warnings(results)),
    ]
    return "\n".join(lines) + "\n"


def as_record(result: Comparison) -> dict[str, Any]:
    """Plain values, with None where a number is undefined."""
    record = {field.name: getattr(result, field.name) for field in fields(result)}
    record["study"] = result.study.model_dump() | {"table": without_secrets(result.study.table)}
    record["coefficients"] = result.coefficients.to_dict("records")
    return json.loads(json.dumps(record), parse_constant=lambda _: None)


_FORMATS: dict[str, Callable[[Sequence[Comparison]], str]] = {
    ".txt": as_text,
    ".csv": as_csv,
    ".tex": as_latex,
}


def check_table_output(out: str, sources: Collection[str], *, replace: bool) -> None:
    check_destination(out, _FORMATS, sources)
    require_new(out, replace=replace)


def write_comparisons(
    results: Sequence[Comparison], out: str | Path, *, replace: bool = False
) -> None:
    """Write Table 4 to a file whose name ends in .txt, .csv or .tex."""
    check_table_output(str(out), [result.study.table for result in results], replace=replace)
    write_text(str(out), _FORMATS[ending(str(out))](results))
