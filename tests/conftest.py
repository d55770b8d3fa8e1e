import os

# Only the `upstream` tests may leave the package registries and their own local servers.
os.environ.setdefault("HPCBUILD_ORIGINS", "registry,mirror")
