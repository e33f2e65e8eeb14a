"""Dispute Outcome Expectations scores, computed with Dask."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `doe --help` loads no numerical library.
_PUBLIC = {
    "InputError": "errors",
    "RunError": "errors",
    "SuperLearner": "ensemble.super_learner",
    "archive_scores": "scores.archive",
    "cancel_job": "api.submitting",
    "check_job": "api.check",
    "compare_models": "api.comparing",
    "compare_studies": "api.comparing",
    "draw_fan_chart": "api.forecasts",
    "draw_report": "report",
    "evaluate_job": "api.running",
    "export_scores": "scores.export",
    "forecast_capabilities": "api.forecasts",
    "init_job": "job.loading",
    "job_logs": "api.submitting",
    "job_status": "api.submitting",
    "load_job": "job.loading",
    "measure_importance": "api.running",
    "merge_scores": "scores.merge",
    "open_run": "store.run",
    "replay_job": "api.running",
    "reproduce_williamson": "api.forecasts",
    "run_job": "api.running",
    "score_table": "api.score",
    "screen_covariates": "api.screening",
    "show_dyad": "api.show",
    "submit_job": "api.submitting",
    "write_comparisons": "compare.fit_tables",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'doe_dask' has no attribute '{name}'")
    return getattr(import_module(f"doe_dask.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
