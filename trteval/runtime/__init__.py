"""The one path from a model file to a running backend: `prepare`, then `open_artifact`."""
