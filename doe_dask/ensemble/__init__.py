"""Folds, losses, weights and the fitted super learner."""
