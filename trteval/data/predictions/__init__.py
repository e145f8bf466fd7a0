"""Detections in COCO's results format, and reading those that other programs wrote."""
