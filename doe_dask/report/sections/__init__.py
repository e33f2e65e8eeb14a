"""The report's sections, in order. Each function gives None if the run has nothing for it."""

from doe_dask.report.sections import (
    candidates,
    data,
    evaluation,
    explorer,
    forecast,
    headline,
    importance,
    imputation,
    provenance,
    strength,
    validity,
    williamson,
)

SECTIONS = {
    "headline": headline.section,
    "explorer": explorer.section,
    "strength": strength.section,
    "weights": strength.weights_section,
    "validity": validity.section,
    "data": data.section,
    "candidates": candidates.section,
    "predictions": evaluation.predictions_section,
    "evaluation": evaluation.section,
    "importance": importance.section,
    "screen": importance.screen_section,
    "imputation": imputation.section,
    "forecast": forecast.section,
    "williamson": williamson.section,
    "provenance": provenance.section,
}
