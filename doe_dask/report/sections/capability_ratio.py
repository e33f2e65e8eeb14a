"""The paper's Table 2."""

from doe_dask.report.blocks import Section, tabulate
from doe_dask.report.reading import class_labels, events_noun
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.CAPABILITY_RATIO):
        return None
    table, labels = run.table(TableName.CAPABILITY_RATIO), class_labels(run)
    cutpoints = [" | ".join(map(labels.__getitem__, t.split("|"))) for t in table["term"][1:]]
    table["term"] = ["Capability ratio, logged", *(f"Cutpoint: {each}" for each in cutpoints)]
    table["z"] = table["estimate"] / table["se"]
    columns = {
        "term": ("Term", ""),
        "estimate": ("Estimate", ".3f"),
        "se": ("SE", ".3f"),
        "z": ("z", ".2f"),
    }
    text = (
        "The usual proxy for relative power is A's share of the two states' CINC scores. This "
        "ordered logit turns it into probabilities that can be set beside the DOE scores."
    )
    note = f"Fitted on all {events_noun(run)}, in the first imputation. The SE is not clustered."
    title = "Table 2. Ordered logit of the outcome on the capability ratio"
    return Section("Capability ratio", [text, tabulate(title, table, columns, note)])
