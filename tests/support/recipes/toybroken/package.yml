format_version: 1
description: A library that does not compile
homepage: https://example.org/toybroken
license: MIT
default_version: "1.0"
