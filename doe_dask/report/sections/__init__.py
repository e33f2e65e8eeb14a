"""
The report's sections, in order. Each is a module here with a function
`section(run: Run) -> Section | None`, which gives None if the run has nothing for it.
"""

SECTIONS = (
    "headline",
    "explorer",
    "validity",
    "data",
    "capability_ratio",
    "candidates",
    "predictions",
    "evaluation",
    "importance",
    "screen",
    "imputation",
    "forecast",
    "williamson",
    "provenance",
    "timing",
)
