"""A `.nv_fatbin` section with headers as nvcc writes them, and no kernels in it."""

import struct

_KINDS = {"ptx": 1, "sm": 2}


def with_device_code(source, containers):
    """C `source`, with one container for each list of entries such as ("sm", 80)."""
    section = b""
    for entries in containers:
        body = b"".join(
            struct.pack("<HHIQ12xI32x8x", _KINDS[kind], 0x101, 64, 8, architecture)
            for kind, architecture in entries
        )
        section += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body + bytes(8)
    array = f"const unsigned char kernels[] = {{{','.join(map(str, section))}}};"
    return f'__attribute__((used, section(".nv_fatbin"))) static {array}\n{source}'
