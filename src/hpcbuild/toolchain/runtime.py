"""A loader that is no newer than the ceiling, for load tests."""

from hpcbuild.errors import Refused
from hpcbuild.toolchain.model import Runtime
from hpcbuild.toolchain.prefixes import Prefix
from hpcbuild.verify.this_host import host_glibc
from hpcbuild.versions import Version

# Newest first. Each glibc comes with the libstdc++, libgcc_s and libz of its time.
OLD_SYSTEMS = {
    "GCC 8's C++ runtime, as on RHEL 8": Prefix(("sysroot-2.28", "system-libraries-gcc-8")),
    "GCC 4.8's C++ runtime, as on CentOS 7": Prefix(("sysroot-2.17", "system-libraries-gcc-4.8")),
}


def host_runtime() -> Runtime:
    glibc = host_glibc()
    return Runtime(f"this host's glibc {glibc}", glibc, loader=None, library_dirs=())


def provision_runtime(glibc_max: Version, *, offline: bool) -> Runtime:
    host = host_runtime()
    if host.glibc <= glibc_max:
        return host
    description, prefix = _old_system(glibc_max)
    prefix.provision(offline=offline)
    return Runtime(
        description=f"glibc {prefix.glibc} with {description}",
        glibc=prefix.glibc,
        loader=prefix.sysroot / "lib64" / "ld-linux-x86-64.so.2",
        library_dirs=(prefix.sysroot / "lib64", prefix.folder / "lib"),
    )


def fetch_runtime(glibc_max: Version) -> None:
    """Whatever this host's glibc, since the build may run on another."""
    _old_system(glibc_max)[1].group.fetch(offline=False)


def has_runtime(glibc_max: Version) -> bool:
    """Whether it can be provisioned with no network."""
    return host_runtime().glibc <= glibc_max or _old_system(glibc_max)[1].is_at_hand()


def _old_system(glibc_max: Version) -> tuple[str, Prefix]:
    for description, prefix in OLD_SYSTEMS.items():
        if prefix.glibc <= glibc_max:
            return description, prefix
    raise Refused(
        f"There is no loader as old as glibc {glibc_max}.", f"The oldest is {prefix.glibc}."
    )
