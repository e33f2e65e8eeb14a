"""Dispute Outcome Expectations scores, computed with Dask."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `doe --help` loads no numerical library.
_PUBLIC = {
    "InputError": "errors",
    "RunError": "errors",
    "SuperLearner": "ensemble.super_learner",
    "cancel_job": "api.submit",
    "check_job": "api.check",
    "compare_models": "api.compare",
    "compare_studies": "api.compare",
    "draw_fan_chart": "api.forecast",
    "draw_report": "report",
    "evaluate_job": "api.jobs",
    "export_scores": "exchange.export",
    "forecast_capabilities": "api.forecast",
    "init_job": "job.loading",
    "job_logs": "api.submit",
    "job_status": "api.submit",
    "load_job": "job.loading",
    "measure_importance": "api.jobs",
    "merge_scores": "exchange.merge",
    "open_run": "store.run",
    "reproduce_williamson": "api.forecast",
    "run_job": "api.jobs",
    "score_table": "api.score",
    "show_dyad": "api.show",
    "submit_job": "api.submit",
    "write_comparisons": "compare.tables",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'doe_dask' has no attribute '{name}'")
    return getattr(import_module(f"doe_dask.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
