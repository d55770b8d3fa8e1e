# yaml-language-server: $schema=../site.schema.json
format_version: 1

install_root: /opt/apps/hpcbuild
module_root: /opt/apps/modulefiles
binary_cache: /opt/apps/hpcbuild-cache

host: sles15.2  # the oldest nodes; or `glibc_max: 2.26`
toolchain: manylinux2014

group: software
permissions: {read: world, write: group}

modules:
  format: lua
  layout: flat

cuda_installs:
  11.2:
    home: /opt/nvidia/cuda/11.2
    cudnn_home: /opt/nvidia/cudnn/8.9
    modules: [cuda/11.2, cudnn/8.9]
  11.8:
    fetch: true  # downloaded, and bundled into the package

matrix:
  - package: onnxruntime
    version: 1.21.0
    cuda: [none, 11.2, 11.8]
    cuda_arch: ["70,80", 90]  # one variant for V100 and A100, another for H100
    exclude:
      - {cuda: 11.2, cuda_arch: 90}  # sm_90 needs CUDA 11.8

slurm:
  partition: compute
  account: support
  time: 4:00:00
  cpus: 16
  options: [--mem=96G]
  gpu_test:
    partition: gpu
