"""Find why a candidate lost accuracy. Nothing here changes a figure or a verdict."""
