"""Thresholds on arrays: who passes. Nothing here knows an estimator."""
