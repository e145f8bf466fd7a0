"""Predictions that other programs wrote: read, numbered as the dataset is, and checked."""
