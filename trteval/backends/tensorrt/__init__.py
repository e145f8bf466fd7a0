"""TensorRT: building, storing, loading and running engines, on each of its versions."""
