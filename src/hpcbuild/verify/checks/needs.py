"""Libraries that are not found, and versions that a library lacks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from hpcbuild.elf import VersionNeed
from hpcbuild.verify import nvidia
from hpcbuild.verify.checks import rebuild_for
from hpcbuild.verify.library import File, Library
from hpcbuild.verify.report import Finding
from hpcbuild.verify.tables import load_table, split_version
from hpcbuild.verify.target import Target

_BRING_IT = (
    "Bundle it, with a run path to it. If the host has it, say so with --library-path, --assume "
    "or a host file."
)


def describe_miss(file: File, name: str, namesake: str | None, target: Target) -> Finding:
    """`namesake` is a file in the package that has that name, and is not searched."""
    message = (
        f"needs {name}, which is neither on its search path nor a system library of the target"
    )
    fix = _BRING_IT
    if namesake:
        message = f"needs {name}, but no run path leads to {namesake}"
        fix = f"Give {file.elf.path.name} a run path such as $ORIGIN, or use --library-path."
    elif nvidia.product_of(name):
        message = f"needs {name}, which the given CUDA and cuDNN do not have"
        fix = "Use the CUDA and cuDNN releases that it was built for."
    elif target.libraries is None and load_table(target.arch, name):
        fix = rebuild_for(target)
    return Finding("error", "library-missing", message, fix, library=name)


def describe_preloaded(name: str, namesake: str) -> Finding:
    message = f"has no run path to {name}, so it loads only where {namesake} is already loaded"
    return Finding("warning", "needs-preloading", message, "Give it a run path.", library=name)


def check_versions(
    file: File, providers: Mapping[str, Library | None], target: Target
) -> Iterator[Finding]:
    users = defaultdict(list)
    for symbol in file.elf.imports:
        users[symbol.need].append(symbol.name)
    for need in file.elf.version_needs:
        provider, symbols = providers[need.library], tuple(sorted(users[need]))
        if provider is None:
            if need.library not in file.needed:
                message = (
                    f"needs {need.version} from {need.library}, but nothing loads that library"
                )
                fix = f"Link it, or run `patchelf --add-needed {need.library}`."
                yield Finding("error", "library-not-loaded", message, fix, *_about(need, symbols))
        elif provider.offers(need.version) or need.is_weak:
            continue
        elif provider.versions:
            message, fix = _explain(need, provider, target)
            message += "" if symbols else " (no symbol uses it, but the loader checks)"
            yield Finding("error", "version-missing", message, fix, *_about(need, symbols))
        else:
            yield _unversioned_provider(need, provider, symbols)


def check_preloading(file: File) -> Iterator[Finding]:
    """Some wheels name NVIDIA's libraries only in version needs, and load them from Python."""
    if names := [name for name in file.unlinked_libraries if nvidia.product_of(name)]:
        message = f"loads only after {', '.join(names)}, which it uses but does not link"
        yield Finding("warning", "needs-preloading", message, "Link them, or load them first.")


def _about(need: VersionNeed, symbols: tuple[str, ...]) -> tuple[str, str, tuple[str, ...]]:
    return need.library, need.version, symbols


def _explain(need: VersionNeed, provider: Library, target: Target) -> tuple[str, str]:
    wanted = f"needs {need.version} from {need.library}"
    family, number = split_version(need.version)
    if need.version == "GLIBC_PRIVATE":
        fix = "Rebuild it without glibc's internal symbols, or verify it on the host itself."
        return f"{wanted}, which differs with every build of glibc", fix
    if isinstance(provider, File) or not number or not target.ceiling(family):
        where = provider.elf.path.name if isinstance(provider, File) else f"that of {target.name}"
        fix = f"Use the release of {need.library} that it was linked to."
        return f"{wanted}, and {where} does not define it", fix
    message = f"{wanted}; the target stops at {family}_{target.ceiling(family)}"
    if family == "GLIBC":
        return message, rebuild_for(target)
    fix = f"Rebuild it with an older or static {need.library}, or bundle a newer one."
    return message, f"{fix} If a module provides one, name its folder with --library-path."


def _unversioned_provider(
    need: VersionNeed, provider: Library, symbols: tuple[str, ...]
) -> Finding:
    """The loader only complains, unless the library has no version tables at all."""
    is_fatal = symbols and isinstance(provider, File) and provider.elf.versym_offset is None
    return Finding(
        "error" if is_fatal else "warning",
        "version-missing",
        f"needs {need.version} from {need.library}, which has no version information",
        f"Use the build of {need.library} that it was linked to.",
        *_about(need, symbols),
    )
