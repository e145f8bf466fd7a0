"""A strict stand-in for a GPU, on which trteval's real drivers, runner and kernels run.

simt.h and kernels.py run the shipped `.cu` files on the CPU. device.py models memory and streams,
and libcuda.py exposes that as a real `libcuda.so.1`. The `*_site` folders hold doubles of TensorRT,
TensorRT-RTX and pycuda, and ort_cuda.py one of ONNX Runtime's CUDA provider. `remote_site` and
server.py lend the doubles to the old Pythons of `capture.py`.
"""
