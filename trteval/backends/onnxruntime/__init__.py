"""ONNX Runtime, on the CPU or on CUDA. It only simulates FP16 and INT8."""
