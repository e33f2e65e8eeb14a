"""A table of formatted cells as plain text or LaTeX, and text made safe for a spreadsheet."""

import re
from dataclasses import dataclass

from doe_dask.scores.descriptions import wrap

_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {'"': r"\texttt{\char34}", "`": r"\texttt{\char18}"}
)


@dataclass(frozen=True)
class RowGroup:
    title: str
    rows: list[list[str]]  # a label, then figures; a short row is empty to the right
    ruled: bool = False  # whether a line sets it off from the part before


@dataclass(frozen=True)
class Exhibit:
    title: str
    groups: list[tuple[str, int]]  # the headings over the figures, and how many columns each spans
    headers: list[str]
    parts: list[RowGroup]
    notes: list[str]

    def _padded(self, row: list[str]) -> list[str]:
        return row + [""] * (len(self.headers) - len(row))

    def as_text(self) -> str:
        above = [cell for group, span in self.groups for cell in [group] + [""] * (span - 1)]
        head = [["", *above], self.headers]
        rows = [self._padded(row) for row in head + [r for p in self.parts for r in p.rows]]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))

        def line(row: list[str]) -> str:
            cells = (cell.rjust(width) for cell, width in zip(row[1:], widths, strict=False))
            return "  ".join([row[0].ljust(first), *cells]).rstrip()

        rule = "-" * (first + sum(widths) + 2 * len(widths))
        lines = [self.title, rule, *map(line, head), rule]
        for part in self.parts:
            lines += [rule] * part.ruled + [part.title] * bool(part.title)
            lines += map(line, part.rows)
        return "\n".join([*lines, rule, *map(wrap, self.notes)]) + "\n"

    def as_latex(self) -> str:
        """A tabular that needs no package, with the notes below it."""

        def across(columns: int, side: str, text: str) -> str:
            return rf"\multicolumn{{{columns}}}{{{side}}}{{{text}}}"

        width = len(self.headers)
        lines = [
            rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
            across(width, "l", latex_text(self.title)) + r" \\",
            r"\hline",
            " & ".join(["", *(across(n, "c", latex_text(g)) for g, n in self.groups)]) + r" \\",
            " & ".join(map(latex_text, self.headers)) + r" \\",
            r"\hline",
        ]
        for part in self.parts:
            heading = across(width, "l", rf"\emph{{{latex_text(part.title)}}}") + r" \\"
            lines += [r"\hline"] * part.ruled + [heading] * bool(part.title)
            lines += [latex_row(self._padded(row)) for row in part.rows]
        return "\n".join(
            [*lines, r"\hline", r"\end{tabular}", latex_note(" ".join(self.notes)), ""]
        )


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_SIGNS)


def latex_row(row: list[str]) -> str:
    """A label, then figures. A star hangs to the right, so that the digits line up."""
    figures = (cell.rstrip().replace("-", "$-$").replace("*", r"\rlap{$^*$}") for cell in row[1:])
    return " & ".join([latex_text(row[0]), *figures]) + r" \\"


def latex_note(note: str) -> str:
    return rf"\par{{\footnotesize {latex_text(note)}\par}}"


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula. A negative number is safe as it is."""
    return f"'{text}" if re.match(r"\s*([=+@]|-(?![\d.]+$))", text) else text
