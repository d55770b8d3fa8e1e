format_version: 1
description: ONNX Runtime, an engine for inference with ONNX models
homepage: https://onnxruntime.ai
license: MIT
default_version: "1.21.0"
cuda: compiles
python: true
short_name: ort
spack_external: {name: py-onnxruntime, variants: [cuda, ~rocm, cuda_arch]}
easybuild_name: ONNX-Runtime
disk_gb: {cpu: 1.5, cuda: 3}
job_memory_gb: 3

limits:
  "1.21.0":
    gcc: "9"
    cmake: "3.28"
    cxx_standard: 17
    cuda_from: "11.2"
    cuda_below: "14.0"
    notices: [It reads ONNX models up to IR version 10 and opset 22.]
    cuda_notices:
      - text: >-
          Where flash attention cannot run, GroupQueryAttention with a window takes the CPU, and
          one with bfloat16 is refused as the model loads.
      - text: >-
          With a driver below 525, cross-attention takes another kernel, and SparseAttention is
          refused as the model loads.
        cuda_below: "12.0"
      - text: >-
          In RNN, GRU and LSTM, cuDNN 8.9 says that it could not load cublasGetSmCountTarget,
          and goes on without it.
        cuda_below: "11.4"
    # What a CUDA build leaves out, and when. `option` is the recipe's switch, if there is one.
    features:
      - name: float8 types
        option: float8
        needs: {cuda: "11.8"}
      - name: CUDA kernels of MoE and QMoE
        option: moe
        needs: {cuda: "11.4", architecture: 70}
      - name: GELU activation of GemmFloat8
        needs: {cuda: "11.4"}
      - name: memory-efficient attention kernels
        option: efficient_attention
        needs: {cuda: "11.6"}
        job_memory_gb: 4
      - name: CUDA kernel of GroupQueryAttention, which takes the CPU
        needs: {cuda: "11.6"}
      - name: flash and lean attention kernels
        option: flash_attention
        needs: {cuda: "11.6", architecture: 80, last_architecture: 90}
        job_memory_gb: 6
      - name: NHWC variants of CUDA kernels
        needs: {cudnn: 9}
        job_memory_gb: 4

# Any other release, which hooks/sources.py finds. Each entry is named for the newest known release
# of its series, and says what has changed since the one before. The last holds for later ones too.
unpinned:
  "1.17.3":
    gcc: "9"
    cmake: "3.26"
    cxx_standard: 17
    cuda_from: "11.4"
    cuda_below: "12.4"
    cudnn: [8]
    python_from: none  # its bindings are older than NumPy 2
    notices: [It reads ONNX models up to IR version 9 and opset 20.]
    features:
      - {name: float8 types, option: float8, needs: {cuda: "11.8"}}
      - name: memory-efficient attention kernels
        option: efficient_attention
        needs: {cuda: "11.6"}
        job_memory_gb: 4
      - name: flash attention kernels
        option: flash_attention
        needs: {cuda: "11.6"}
        job_memory_gb: 6
  "1.18.2":
    cuda_below: "12.8"  # from which nvcc needs what 1.21 does for templates of kernels
    cudnn: [8, 9]
    notices: [It reads ONNX models up to IR version 10 and opset 21.]
  "1.19.2": {python_from: "3.9"}
  "1.20.2": {python_from: "3.10"}
  "1.21.1":
    cmake: "3.28"
    cuda_below: "13.0"
    notices: [It reads ONNX models up to IR version 10 and opset 22.]
  "1.22.2": {gcc: "11.1"}
  "1.23.2":
    cuda_from: "11.8"
    notices: [It reads ONNX models up to IR version 11 and opset 23.]
  "1.24.4":
    cuda_below: "14.0"
    python_from: "3.11"
    notices: [It reads ONNX models up to IR version 13 and opset 25.]
  "1.25.1":
    cxx_standard: 20
    cuda_host_gcc: "11.1"
    cuda_from: "12.0"
    cudnn: [9]
    notices: [It reads ONNX models up to IR version 13 and opset 26.]
  "1.26.0": {}
  "1.27.1":
    features:
      - name: flash attention kernels
        option: flash_attention
        needs: {cuda: "11.6"}
        job_memory_gb: 8
      - {name: FP4 kernels of QMoE, option: fp4, needs: {cuda: "12.8"}}
  "1.28.0": {}
  "1.29.0": {}
  "1.30.0": {}
  "1.31.1": {}
  "1.32.0":
    notices: [It reads ONNX models up to IR version 14 and opset 28.]
