# Debian's tarball is GitHub's archive of the tag, and names this commit in its header.
format: 1
sources:
  "7.0.15":
    redis:
      version: "7.0.15"
      license: BSD-3-Clause
      leave_out: [deps/jemalloc, tests]
      origins:
        - debian: redis_7.0.15.orig.tar.gz
          suite: bookworm
          sha256: 4b1dc4ee6d622a09fff9c6777191209750fb5e5a725ef78ea012d6eef4c22982
        - url: https://github.com/redis/redis/archive/refs/tags/7.0.15.tar.gz
          sha256: 4b1dc4ee6d622a09fff9c6777191209750fb5e5a725ef78ea012d6eef4c22982
        - git: https://github.com/redis/redis.git
          commit: f35f36a265403c07b119830aa4bb3b7d71653ec9
