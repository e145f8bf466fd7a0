"""The acceptance test: plan it, measure the candidates, judge their runs, and ship the files."""
