"""Comparisons as the paper's Table 4 in text, CSV, LaTeX and JSON, and the files of `--out`."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.compare import estimate_tables
from doe_dask.compare.comparison import Comparison
from doe_dask.compare.figure import FIGURE_ENDINGS, draw_curves
from doe_dask.compare.specification import Specification
from doe_dask.compare.typesetting import inert, latex_note, latex_row
from doe_dask.data.tables.destination import Outputs, check_ending
from doe_dask.data.tables.locations import ending
from doe_dask.store.layout import SIMULATED_NOTICE

_FIGURES = {
    "n": ("N", ",d"),
    "aic_cinc": ("AIC CINC", ".1f"),
    "aic_doe": ("AIC DOE", ".1f"),
    "vuong": ("Vuong", ".2f"),
    "prl_cinc": ("PRL CINC", ".3f"),
    "prl_doe": ("PRL DOE", ".3f"),
    "vuong_clustered": ("Clustered Vuong", ".2f"),
}
_READING = "Lower AIC and higher PRL are better. Vuong above 1.96 favours DOE, below -1.96 CINC."
_BESIDE = {
    "coefficients": estimate_tables.coefficient_exhibit,
    "effects": estimate_tables.effect_exhibit,
}


def _cells(result: Comparison) -> list[str]:
    values = [(getattr(result, key), style) for key, (_, style) in _FIGURES.items()]
    return [format(value, style) if np.isfinite(value) else "" for value, style in values]


def _notices(results: Sequence[Comparison]) -> list[str]:
    return [SIMULATED_NOTICE] if any(result.simulated for result in results) else []


def _warnings(results: Sequence[Comparison]) -> list[str]:
    return [f"{result.study.title}: {warning}" for result in results for warning in result.warnings]


def _method(results: Sequence[Comparison]) -> list[str]:
    """A sentence for each way in which the studies were cross-validated, and the scores' id."""
    ways: dict[str, list[str]] = {}
    for result in results:
        cluster = result.study.cluster_by or "dyad"
        folds = f"keep each {cluster} whole" if result.folds_by_cluster else "take rows at random"
        way = f"PRL is from {result.repeats} x {result.folds} folds that {folds}"
        ways.setdefault(way, []).append(result.study.title)
    sentences = [way + (f" ({', '.join(ways[way])})." if len(ways) > 1 else ".") for way in ways]
    return [*sentences, f"DOE scores {', '.join(sorted({r.scores_id for r in results}))}."]


def as_text(results: Sequence[Comparison]) -> str:
    rows = [_cells(result) for result in results]
    headers = [header for header, _ in _FIGURES.values()]
    table = pd.DataFrame(rows, [result.study.title for result in results], headers).to_string()
    warnings = [f"Warning, {warning}" for warning in _warnings(results)]
    reading = dict.fromkeys(note for result in results for note in result.reading_notes)
    lines = [*_notices(results), table, _READING, " ".join(_method(results)), *reading, *warnings]
    return "\n".join(lines) + "\n"


def as_csv(results: Sequence[Comparison]) -> str:
    rows = [
        {
            "study": inert(result.study.title),
            "model": result.study.model,
            **{key: getattr(result, key) for key in _FIGURES if key != "vuong_clustered"},
            "folds": result.folds,
            "repeats": result.repeats,
            "projected_rows": result.projected_rows,
            "simulated": int(result.simulated),
            "warnings": inert(" ".join(result.warnings)),
            "vuong_clustered": result.vuong_clustered,
            "folds_by_cluster": int(result.folds_by_cluster),
            "held_out": int(result.held_out),
            "scores_id": result.scores_id,
        }
        for result in results
    ]
    return pd.DataFrame(rows).to_csv(index=False, lineterminator="\n")


def as_latex(results: Sequence[Comparison]) -> str:
    """A tabular that needs no package, with any warnings below it."""
    lines = [
        r"\begin{tabular}{lrrrrrrr}",
        r"\hline",
        r" & & \multicolumn{2}{c}{AIC} & & \multicolumn{2}{c}{PRL} & Clustered \\",
        r"Study & $N$ & CINC & DOE & Vuong & CINC & DOE & Vuong \\",
        r"\hline",
        *(latex_row([result.study.title, *_cells(result)]) for result in results),
        r"\hline",
        r"\end{tabular}",
        *map(latex_note, [*_notices(results), " ".join(_method(results)), *_warnings(results)]),
    ]
    return "\n".join(lines) + "\n"


def as_record(result: Comparison) -> dict[str, Any]:
    """Plain values, with None where a number is undefined."""
    record = {field.name: getattr(result, field.name) for field in fields(result)}
    record["study"] = result.study.model_dump() | {"table": without_credentials(result.study.table)}
    for table in (*_BESIDE, "curve"):
        record[table] = record[table].to_dict("records")
    return json.loads(json.dumps(record), parse_constant=lambda _: None)


_FORMATS: dict[str, Callable[[Sequence[Comparison]], str]] = {
    ".txt": as_text,
    ".csv": as_csv,
    ".tex": as_latex,
}


def _beside(out: str, table: str) -> str:
    stem, _, kind = out.rpartition(".")
    return f"{stem}-{table}.{kind}"


def _estimates(results: Sequence[Comparison], table: str, kind: str) -> str:
    if kind == ".csv":
        return estimate_tables.estimates_csv(results, table)
    exhibits = map(_BESIDE[table], results)
    if kind == ".tex":
        return "\\bigskip\n\n".join(exhibit.as_latex() for exhibit in exhibits)
    return "\n".join(exhibit.as_text() for exhibit in exhibits)


def plan_outputs(outs: Collection[str], studies: list[Specification], *, replace: bool) -> Outputs:
    """Refuses what `write_comparisons` would, and so can be asked before the work."""
    paths = []
    for out in outs:
        check_ending(out, [*_FORMATS, *FIGURE_ENDINGS])
        paths.append(out)
        if ending(out) in _FORMATS:
            paths += [_beside(out, table) for table in _BESIDE]
        elif not any(study.against for study in studies):
            raise InputError("A figure needs a score for its axis, as in --against pr_win_a.")
    return Outputs(paths, replace=replace, sources=[study.table for study in studies])


def write_comparisons(
    results: Sequence[Comparison],
    out: str | Path | Sequence[str | Path],
    *,
    replace: bool = False,
) -> list[str]:
    """
    Write comparisons as a journal's tables, or draw their predicted probabilities.

    Parameters
    ----------
    results
        What `compare_studies` returns, or a list of results of `compare_models`.
    out
        A name that ends in .txt, .csv or .tex gets the rows of fit, and two files beside it, such
        as table-coefficients.tex and table-effects.tex, get the estimates. A name that ends in
        .png, .pdf or .svg gets the figure of each comparison that was made with `against`.
        Given several names, all the files are written or none is.
    replace
        Whether files that exist may be overwritten.

    Returns
    -------
    list of str
        The files that were written.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    >>> rows.assign(y=rows.index % 2).to_csv("mine.csv", index=False)
    >>> result = doe_dask.compare_models(
    ...     run, "mine.csv", directed=True, cinc="y ~ ccode_a", doe="y ~ pr_win_a", repeats=1
    ... )
    >>> doe_dask.write_comparisons([result], "table.tex")
    ['table.tex', 'table-coefficients.tex', 'table-effects.tex']
    """
    outs = [str(name) for name in ([out] if isinstance(out, str | Path) else out)]
    with plan_outputs(outs, [result.study for result in results], replace=replace) as outputs:
        for name in outs:
            if (kind := ending(name)) in _FORMATS:
                outputs.write_text(name, _FORMATS[kind](results))
                for table in _BESIDE:
                    outputs.write_text(_beside(name, table), _estimates(results, table, kind))
            else:
                with outputs.file(name) as file:
                    draw_curves([r for r in results if r.study.against], file, kind)
    return outputs.names
