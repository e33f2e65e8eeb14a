"""Where everything lies in a run folder."""

import re
from enum import StrEnum


class TableName(StrEnum):
    CAPABILITY_RATIO = "capability_ratio.csv"
    COMPONENT_WEIGHTS = "component_weights.csv"
    COVERAGE = "coverage.parquet"
    EVALUATION = "evaluation.csv"
    EVALUATION_CALIBRATION = "evaluation_calibration.csv"
    EVALUATION_CONTESTS = "evaluation_contests.csv"
    EVALUATION_CONTEST_PREDICTIONS = "evaluation_contest_predictions.parquet"
    EVALUATION_FAILURES = "evaluation_failures.csv"
    EVALUATION_PREDICTIONS = "evaluation_predictions.parquet"
    EVENTS = "events.parquet"
    FAILURES = "failures.csv"
    FORECAST = "forecast.csv"
    FORECAST_BACKTEST = "forecast_backtest.csv"
    FORECAST_BREAKS = "forecast_breaks.csv"
    FORECAST_OBSERVED = "forecast_observed.parquet"
    FORECAST_STATES = "forecast_states.parquet"
    FORECAST_WEIGHTS = "forecast_weights.csv"
    IMPORTANCE = "importance.csv"
    IMPORTANCE_FAILURES = "importance_failures.csv"
    IMPUTATIONS = "imputations.parquet"
    LEADERBOARD = "leaderboard.csv"
    OBSERVED = "observed.parquet"
    OUT_OF_FOLD = "out_of_fold.parquet"
    OUTCOMES = "outcomes.csv"
    OVERIMPUTATION = "overimputation.csv"
    PROJECTION = "projection.csv"
    PROJECTION_PATHS = "projection_paths.parquet"
    SCORING_IMPUTATIONS = "scoring_imputations.parquet"
    SCREEN = "screen.csv"
    SCREEN_FAILURES = "screen_failures.csv"
    STATES = "states.parquet"
    STRENGTH_DRAWS = "strength_draws.parquet"
    STRENGTHS = "strengths.parquet"
    VALIDITY = "validity.csv"
    VARIABLES = "variables.csv"
    WEIGHTS = "weights.csv"
    WILLIAMSON_BASELINES = "williamson_baselines.csv"
    WILLIAMSON_CORRELATIONS = "williamson_correlations.csv"
    WILLIAMSON_TEST_CASES = "williamson_test_cases.csv"


FORMAT_VERSION = 3

MANIFEST = "run.json"
REPORT = "report.html"
ZARR = "scores.zarr"
MODEL_INDEX = "model/index.json"
DRAW_MODELS = "model/draws.json"  # by model, the names of those of its draws
KINDS = ("directed", "undirected")
WORK = "work"
SET_ASIDE = "set-aside"  # not under work/, which may be deleted: these files may be the user's
# The parts beside the scores. Each makes the tables whose names start with its own.
OTHER_PARTS = ("evaluation", "importance", "screen", "forecast", "williamson")
SIMULATED_NOTICE = "SIMULATED DATA: these are not scores for real states."

# The names that results have, by folder. They matter only once a run's records are lost.
RESULT_NAMES = {
    **{f"scores/{kind}": re.compile(r"\d+\.parquet|0-THIS-RUN-IS-NOT-FINISHED") for kind in KINDS},
    **dict.fromkeys((ZARR, "draws.zarr"), re.compile(r"([^/]+/)?(\.z[a-z]+|[\d.]+)")),
    "model": re.compile(r"[0-9a-f]{32}\.npz|(index|draws)\.json"),
    "tables": re.compile("|".join(map(re.escape, TableName))),
}


def scores_path(kind: str, year: int) -> str:
    return f"scores/{kind}/{year}.parquet"


def table_path(name: str) -> str:
    return f"tables/{name}"


def model_path(name: str) -> str:
    return f"model/{name}.npz"


def index_path(part: str) -> str:
    return f"checksums/{part}.json"
