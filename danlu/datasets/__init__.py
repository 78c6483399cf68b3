"""Evaluation data sets in their native files, and the metrics that they are scored by."""
