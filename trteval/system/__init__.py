"""Plumbing that knows nothing of detectors: files, text, signals and child processes."""
