"""The evidence for toolchains/rebindings.toml."""

import ctypes
import itertools
import math
import random
import struct

import pytest
from support.needs import missing

from hpcbuild.verify.rebinding import rebindings
from hpcbuild.verify.tables import load_table

ROWS = [
    (symbol, version)
    for version, symbols in rebindings()["symbols"]["libm.so.6"].items()
    for symbol in symbols
]
EDGES = [
    0.0,
    0.5,
    1.0,
    2.0,
    3.0,
    88.8,
    104.0,
    709.9,
    746.0,
    1e-45,
    5e-324,
    3e38,
    math.inf,
    math.nan,
]


def function(symbol, version):
    libc = ctypes.CDLL(None)
    libc.dlvsym.restype = ctypes.c_void_p
    libm = ctypes.c_void_p(ctypes.CDLL("libm.so.6")._handle)
    address = libc.dlvsym(libm, symbol.encode(), version.encode()) or missing(version)
    number = ctypes.c_float if symbol.endswith("f") else ctypes.c_double
    arity = 2 if symbol.startswith("pow") else 1
    return ctypes.CFUNCTYPE(number, *[number] * arity, use_errno=True)(address)


def outcome(call, arguments):
    """A NaN's sign has no meaning, and the two versions do differ in it."""
    ctypes.set_errno(0)
    value = call(*arguments)
    return "nan" if math.isnan(value) else struct.pack("d", value), ctypes.get_errno()


@pytest.mark.parametrize(("symbol", "version"), ROWS)
def test_both_versions_give_the_same_bits_and_errno(symbol, version):
    new, old = function(symbol, version), function(symbol, rebindings()["first_version"]["x86_64"])
    arity, chance = len(new.argtypes), random.Random(7)
    cases = list(itertools.product([*EDGES, *(-edge for edge in EDGES)], repeat=arity))
    cases += [[chance.uniform(-9, 30) for _ in range(arity)] for _ in range(5000)]
    assert [case for case in cases if outcome(new, case) != outcome(old, case)] == []


@pytest.mark.parametrize(("arch", "first"), rebindings()["first_version"].items())
def test_every_machines_libm_has_both_versions(arch, first):
    defined = load_table(arch, "libm.so.6").arrivals
    assert all(
        (symbol, version) in defined and (symbol, first) in defined for symbol, version in ROWS
    )
