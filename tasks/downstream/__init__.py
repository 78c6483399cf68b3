"""Downstream tasks: how each kind is read, planned, run on a model and scored.

This is no stage. The evaluation, the verdict and the embeddings stage all build on it.
"""
