format_version: 1
description: A small C++ library that goes down the real pipeline in tests
homepage: https://example.org/toy
license: MIT
default_version: "1.0"
