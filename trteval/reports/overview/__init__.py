"""Gather and compute all that a report shows, from run and accept folders."""
