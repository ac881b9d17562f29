"""Predict: one file for each way of trying a model."""
