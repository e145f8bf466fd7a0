format: trteval.config
version: 1
model: ../tiny.onnx
data: ../set/truth.json
warmup: 0
frames: 2
max_det: 10
device: cpu
backend: onnxruntime
confidence: 0
limits:
  max_drop: 100
