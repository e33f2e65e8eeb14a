"""The paper's Table 2."""

from doe_dask.report.blocks import Section, tabulate
from doe_dask.report.reading import PAPER, class_labels, events_noun
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.CAPABILITY_RATIO):
        return None
    table, labels = run.table(TableName.CAPABILITY_RATIO), class_labels(run)
    cutpoints = [" | ".join(map(labels.__getitem__, t.split("|"))) for t in table["term"][1:]]
    table["term"] = ["Capability ratio, logged", *(f"Cutpoint: {between}" for between in cutpoints)]
    table["z"] = table["estimate"] / table["se"]
    columns = {
        "term": ("Term", ""),
        "estimate": ("Estimate", ".3f"),
        "se": ("SE", ".3f"),
        "z": ("z", ".2f"),
    }
    text = (
        "The usual proxy for relative power is the initiator's share of the two states' CINC "
        "scores. CINC, the Composite Index of National Capability, is the mean of a state's shares "
        "of the six capabilities in the world. This ordered logit turns the ratio into "
        "probabilities to set beside the DOE scores."
    )
    note = (
        f"It was fitted on all {events_noun(run)}, in the first imputation. The standard errors "
        f"(SE) are not clustered. Compare Table 2 of {PAPER}."
    )
    title = "Ordered logit of the outcome on the capability ratio"
    return Section("Capability ratio", [text, tabulate(title, table, columns, note)])
