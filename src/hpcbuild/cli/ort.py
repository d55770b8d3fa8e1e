from hpcbuild.cli.build_command import build_command

command = build_command(
    "ort", "onnxruntime", "Build ONNX Runtime from source, check it for a host, and install it."
)
