"""The text that goes with an exported file: what its columns mean and whom to cite."""

from doe_dask.job.schema import Job
from doe_dask.scores.sides import Sides
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.layout import SIMULATED_NOTICE
from doe_dask.store.manifest import Manifest


def _sides(sides: Sides) -> list[str]:
    if sides.directed:
        return ["The row (A, B) is a dispute that A initiates; (B, A) is another dispute."]
    if sides.weighted:
        return [
            "Both orders of each pair are listed. In every row the probability belongs to the",
            "state in ccode_a, so (B, A) is not the mirror image of (A, B).",
        ]
    return ["Both orders of each pair are listed, one the mirror image of the other."]


def _method(job: Job) -> list[str]:
    trained = "Each year's model was trained only on events that had ended before it."
    return [
        f"{job.imputations} imputations ({job.imputer}), {job.folds} folds, "
        f"{job.inner_folds} inner folds. The run's run.json has the whole job.",
        f"Candidates: {', '.join(job.candidates)}.",
        trained if job.past_only else "One model, trained on earlier and later events alike.",
    ]


def codebook(manifest: Manifest, sides: Sides, columns: list[ScoreColumn], scope: list[str]) -> str:
    job = Job.model_validate(manifest.job)
    width = max(len(column.name) for column in columns)
    lines = [
        *([SIMULATED_NOTICE, ""] if manifest.simulated else []),
        f"Dispute Outcome Expectations scores, {sides}.",
        *_sides(sides),
        *scope,
        "",
        "Columns (flags are 1 for yes and 0 for no)",
        *(f"  {column.name:{width}}  {column.label}" for column in columns),
        "",
        f"Made by doe-dask {manifest.versions['doe-dask']} with seed {job.seed} from",
        *(f"  {source.name}  SHA-256 {source.sha256}" for source in manifest.inputs),
        *(["  a simulated world"] if manifest.simulated else []),
        *_method(job),
        "",
        "Please cite",
        *(f"  {citation}" for citation in manifest.citations),
    ]
    return "\n".join(lines) + "\n"
