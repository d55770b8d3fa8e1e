"""The loader's reasons to refuse a file. Each check yields findings that have no place yet."""

from hpcbuild.verify.target import Target


def rebuild_for(target: Target) -> str:
    return f"Rebuild it against glibc {target.glibc} or older, or use a build that was."
