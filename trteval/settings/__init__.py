"""Every option's default, choices and help. `--help` loads this package, so it needs no NumPy."""
