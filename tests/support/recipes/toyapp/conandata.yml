format: 1
sources:
  "1.0": {}
  "2.0": {}
