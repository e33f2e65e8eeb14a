"""Quinlan's C5.0 for continuous features: trees, rulesets, boosting and winnowing."""

from doe_dask.learners.c50.learner import C50

__all__ = ["C50"]
