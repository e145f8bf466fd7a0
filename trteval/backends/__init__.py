"""The runtimes that turn batches of pixels into detections, each in a folder of its own."""
