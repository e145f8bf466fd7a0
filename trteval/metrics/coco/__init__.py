"""The twelve COCO box figures, from pycocotools itself or from a faster equal."""
