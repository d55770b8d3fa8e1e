format_version: 1
description: A program that needs the toy library
homepage: https://example.org/toyapp
license: MIT
default_version: "1.0"
requires: [toy]
