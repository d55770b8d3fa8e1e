"""Small packages that each try one of the loader's rules.

A case fills a folder, whose libentry.so or `program` is what the user loads. It states a verdict
for each glibc, with a word that the report must hold.
"""

from support.loader_cases import files, layout, search, symbols
from support.loader_cases.registry import CASES

__all__ = ["CASES", "files", "layout", "search", "symbols"]
