"""The one path from a model file to what runs: load it, choose a runtime, convert and build."""
