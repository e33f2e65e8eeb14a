"""Whether the scores contain the answer, and whether they rise with power."""

import pandas as pd

from doe_dask.report.blocks import Block, Caution, Finding, Section, tabulate
from doe_dask.report.reading import coded_names
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import Verdict, model_warnings, verdicts

_GUARANTEE = (
    "More of a capability can never lower a state's chance of winning a decided dispute: every "
    "candidate for who wins is built that way. The chance of a decision may move either way, and "
    "so may the plain chance of winning."
)


def _finding(found: list[Verdict], warned: bool) -> Finding:
    tested = [verdict for verdict in found if verdict.passed is not None]
    if failed := [verdict.claim for verdict in tested if not verdict.passed]:
        text = f"Checks that failed: {len(failed)} of {len(tested)}. {'. '.join(failed)}."
        return Finding(text, "failed")
    if not tested:
        return Finding("This run's scores were put to no check.", "unclear", "Not checked")
    text = f"No check of the scores failed, out of {len(tested)}."
    if warned:
        return Finding(f"{text} But heed the warnings below.", "unclear", "Take care")
    return Finding(text, "passed")


def section(run: Run) -> Section | None:
    found, warnings = verdicts(run), model_warnings(run, coded_names(run))
    if not (found or warnings):
        return None
    blocks: list[Block] = [_finding(found, bool(warnings)), *map(Caution, warnings)]
    if found:
        table = pd.DataFrame(found)
        table["failed"] = table["passed"].eq(False)
        table["claim"] = table["claim"].mask(
            table["passed"].eq(True), "✓ Passed: " + table["claim"]
        )
        columns = {"claim": ("Check", ""), "evidence": ("Evidence", "")}
        board = run.table(TableName.LEADERBOARD)
        held = "weight_winner" in board and board["monotone"].dropna().astype(bool).all()
        note = _GUARANTEE if held else ""
        blocks.append(tabulate("Checks on the scores", table, columns, note, failed="failed"))
    return Section("Validity", blocks)
