"""The acceptance test: its candidates, their trials, and the files to ship."""
