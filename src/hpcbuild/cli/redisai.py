from hpcbuild.cli.build_command import build_command

command = build_command(
    "redisai", "redisai", "Build RedisAI and Redis on ONNX Runtime, check them, and install them."
)
