"""Pascal VOC datasets."""
