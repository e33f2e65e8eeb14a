"""
Two published models, with their own measure of capabilities and with a run's scores.

    python benchmarks/published_models.py RUN                  the table of docs/compare.md
    python benchmarks/published_models.py RUN --random-folds   with the paper's cross-validation

UGSreplication.dta and TRIANGLE.DTA are read from the folder DOE_DATA.
"""

import argparse
import os
from pathlib import Path

from doe_dask import compare_models, open_run

RECIPROCATION = """cowrecipx ~ acc1nomvx + personal1w + single1w + military1w + hybrid1w + other1w
    + dynastic1w + nondynastic1w + interregnaw + interregnademw + majmaj + minmaj + majmin + allies
    + s_wt_glo + s_ld_1 + s_ld_2 + contig400 + terr1 + regime1 + policy1 + other1"""
ONSET = """dispute1 ~ allies + pmin(demauta, demautb) + pmin(dependa, dependb) + smigoabi + noncontg
    + logdstab + minrpwrs"""
UZONYI_SOUVA_GOLDER = {
    "table": "UGSreplication.dta",
    "directed": True,
    "where": "year >= 1946",
    "cluster_by": "cwkeynum",
    "cinc": f"{RECIPROCATION} + powerratio",
    "doe": f"{RECIPROCATION} + pr_win_a + pr_win_b",
}
RUSSETT_ONEAL = {
    "table": "TRIANGLE.DTA",
    "directed": False,
    "cinc": f"{ONSET} + lcaprat2",
    "doe": f"{ONSET} + log(pr_win_min) + log(pr_win_max)",
}
# The second of each pair has only the balance of power, and none of the trend in stalemates.
STUDIES = {
    "Reciprocation": UZONYI_SOUVA_GOLDER,
    "Reciprocation, if decided": UZONYI_SOUVA_GOLDER
    | {"doe": f"{RECIPROCATION} + pr_win_a_if_decided"},
    "Onset": RUSSETT_ONEAL,
    "Onset, if decided": RUSSETT_ONEAL | {"doe": f"{ONSET} + log_pr_win_ratio"},
}


def rerun(run, name, folder, **options):
    study = STUDIES[name]
    return compare_models(run, **study | {"table": Path(folder, study["table"])}, **options)


def table_row(name, result):
    return (
        f"| {name} | {result.n:,} | {result.aic_cinc:.1f} | {result.aic_doe:.1f} "
        f"| {result.vuong:.2f} | {result.vuong_clustered:.2f} "
        f"| {result.prl_cinc:.3f} | {result.prl_doe:.3f} |"
    )


def power_terms(result):
    """The coefficients that only one of the two models has."""
    terms = result.coefficients.drop_duplicates("term", keep=False)
    return terms[["term", "estimate", "se_plain", "se", "p"]].round(3).to_string(index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished run on real data, or its archive")
    parser.add_argument("--random-folds", action="store_true")
    arguments = parser.parse_args()
    run, folder = open_run(arguments.run), os.environ["DOE_DATA"]
    options = {"random_folds": arguments.random_folds, "workers": 1}
    results = {name: rerun(run, name, folder, **options) for name in STUDIES}
    print("| | N | AIC CINC | AIC DOE | Vuong | Clustered Vuong | PRL CINC | PRL DOE |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, result in results.items():
        print(table_row(name, result))
    for name, result in results.items():
        print(f"\n{name}, {result.draws} draws", power_terms(result), *result.warnings, sep="\n")
