"""The results that a report shows, computed from run and accept folders."""
