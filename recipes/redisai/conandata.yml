# No package registry carries either source.
format: 1
sources:
  "1.2.7":
    redisai:
      version: "1.2.7"
      license: LicenseRef-RSAL-1.0
      origins:
        - git: https://github.com/RedisAI/RedisAI.git
          commit: 1bf38d86233ba06e1350ca9de794df2b07cdb274
    # RedisAI's fork adds string and boolean tensors. RedisAI and SmartSim both ask for it by this
    # name, and neither gives a commit. The manifest records the commit that a build got.
    dlpack:
      version: v0.5_RAI
      license: Apache-2.0
      origins:
        - git: https://github.com/RedisAI/dlpack.git
          ref: v0.5_RAI
