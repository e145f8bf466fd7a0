"""Run a model over a dataset, or read its predictions; then score, check and store them."""
