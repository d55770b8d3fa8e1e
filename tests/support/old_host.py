"""A cluster's login node: glibc 2.17, a shell and Lmod, a user with no rights, and no file locks.

It has no apt-get, git, compiler, Python or public certificates. Its only network is a proxy on
loopback, which leads to an HTTPS mirror with an authority of its own.
"""

import ctypes
import functools
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from hpcbuild import sources
from hpcbuild.archives import open_archive
from hpcbuild.drafts import published
from hpcbuild.files import fingerprint
from hpcbuild.paths import RECIPES, home
from hpcbuild.site import bundle
from hpcbuild.toolchain.pins import Prefix, group_names, origins_of
from support.module_systems import module_system
from support.namespaces import namespace, no_flock
from support.needs import need
from support.origins import own_authority, put, serving

CHECKOUT = Path(__file__).parents[2]
MIRROR = "mirror.invalid"
USER = 1000
CLONE_NEWNET = 0x40000000

# Takes the root folder, and then the folders of this machine that are to be seen there.
MOUNTS = """
root=$1; shift
ip link set lo up
mount -t proc proc "$root/proc"
mount --rbind -o ro /sys "$root/sys"
for device in null zero random urandom; do
  touch "$root/dev/$device"; mount --bind /dev/$device "$root/dev/$device"
done
for folder; do mount --bind -o ro "$folder" "$root$folder"; done
"""


@dataclass
class OldHost:
    root: Path
    enter: tuple
    proxy: object
    mirror: object

    def run(self, script, exit_code=0):
        """Run it in a login shell of the user's."""
        chroot = [need("chroot"), f"--userspec={USER}:{USER}", "--groups=", self.root]
        done = subprocess.run(
            [*self.enter, *chroot, "/bin/bash", "-lec", f"cd\n{script}"],
            env={"HOME": "/home/user", "PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done

    def outside(self, path):
        return self.root / str(path).replace("~", "home/user").lstrip("/")

    def give(self, source, path):
        """Copy a folder in, as the user's own."""
        subprocess.run(["cp", "-a", source, self.outside(path)], check=True)
        subprocess.run(["chown", "-hR", f"{USER}:{USER}", self.outside(path)], check=True)

    def example(self, page, heading):
        """Give the commands under a heading of the manual, with this site's addresses."""
        section = (CHECKOUT / page).read_text().partition(f"# {heading}\n")[2]
        commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
        commands = commands.replace("http://proxy.example.org:3128", self.proxy.url)
        return commands.replace("mirror.example.org", MIRROR)


@contextmanager
def old_host(folder, read_only=()):
    """Start the host. `read_only` names folders of this machine that it is to see."""
    root, lmod = folder / "root", module_system("lmod")
    _make_root(root, lmod)
    authority, certificate = own_authority(folder, MIRROR)
    put(root / "etc/site/authorities.pem", authority.read_bytes())
    seen = [_programs("shell"), _programs("micromamba"), lmod.prefix, *read_only]
    for path in seen:
        (root / path.relative_to("/")).mkdir(parents=True)
    need("ip")
    with namespace(MOUNTS, root, *seen) as inside, ExitStack() as servers:

        def start():  # in a thread that enters the host's network, and then ends
            with Path(f"/proc/{inside.pid}/ns/net").open() as network:
                assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
            both = serving(folder / "nothing"), serving(folder / "mirror", certificate)
            return list(map(servers.enter_context, both))

        with ThreadPoolExecutor(1) as pool:
            proxy, mirror = pool.submit(start).result()
        proxy.tunnel_to, mirror.resumes = mirror.server_address, True
        yield OldHost(root, (*inside.enter, no_flock(folder)), proxy, mirror)


def _make_root(root, lmod):
    system = Prefix(("sysroot-2.17", "system-libraries-gcc-4.8"))
    system.provision(offline=False)
    for name in ("proc", "sys", "dev", "tmp", "home/user", "usr/bin", "usr/lib64", "modules"):
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    os.chown(root / "home/user", USER, USER)
    for name, target in {"bin": "usr/bin", "lib64": "usr/lib64", "dev/fd": "/proc/self/fd"}.items():
        (root / name).symlink_to(target)
    libraries = [*system.sysroot.glob("lib64/*.so*"), *system.folder.glob("lib/*.so.*")]
    for library in libraries:
        shutil.copy(library, root / "usr/lib64", follow_symlinks=False)
    shutil.copytree(system.sysroot / "sbin", root / "sbin")
    for program in [*_programs("shell").glob("bin/*"), _programs("micromamba") / "bin/micromamba"]:
        (root / "usr/bin" / program.name).symlink_to(program)
    (root / "usr/bin/sh").symlink_to("bash")
    put(root / "etc/passwd", f"user:x:{USER}:{USER}::/home/user:/bin/bash\n".encode())
    put(root / "etc/group", f"user:x:{USER}:\n".encode())
    put(root / "etc/profile", f"export MODULEPATH=/modules\n. {lmod.init}\n".encode())
    subprocess.run([need("chroot"), root, "/sbin/ldconfig"], check=True, capture_output=True)


@functools.cache
def _programs(group):
    pins = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())[group]
    prefix = home() / "tests" / f"{group}-{fingerprint(pins)[:8]}"
    sources.install_conda([sources.Origin.conda(*pin) for pin in pins.items()], prefix, False)
    return prefix


def copy_checkout(folder):
    """Copy what a clone needs for `pip install .`."""
    folder.mkdir()
    for name in ("src", "recipes", "toolchains"):
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / name, folder / name, symlinks=True, ignore=unwanted)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def mirror_the_tool(mirror):
    """Offer Python on the mirror's conda-forge, and hpcbuild's dependencies on its PyPI."""
    pins = tomllib.loads(Path(bundle.__file__).with_name("python.toml").read_text())["packages"]
    packages = [sources.Origin.conda(*pin) for pin in pins.items()]
    index = {"linux-64": {}, "noarch": {}}
    for package, path in zip(packages, sources.fetch(packages, offline=False), strict=True):
        with open_archive(path) as members:
            record = next(json.load(m.content) for m in members if m.name == "info/index.json")
        offered = {each.name for each in packages}
        record["depends"] = [each for each in record["depends"] if each.split()[0] in offered]
        index[package.place][package.file_name] = record | {
            "sha256": package.sha256,
            "size": path.stat().st_size,
        }
    for subdir, records in index.items():
        repodata = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": records}
        put(mirror / "conda/conda-forge" / subdir / "repodata.json", json.dumps(repodata).encode())
    mirror_files(mirror, packages)
    for wheel in _wheels().iterdir():
        _link(wheel, mirror / "pypi" / _project(wheel.name.partition("-")[0]) / wheel.name)


def _wheels():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    needed = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    folder = home() / "tests" / f"wheels-{fingerprint(needed)[:8]}"
    if not folder.is_dir():
        old = ["--only-binary=:all:", "--platform=manylinux2014_x86_64", "--python-version=3.15"]
        with published(folder) as draft:
            sources.run_pip(Path(sys.executable), "download", *old, "--dest", draft, *needed)
    return folder


def shipped_origins():
    """List every file of a registry that a shipped pin names."""
    found = [
        origin
        for group in group_names("")
        if group != "format_version"
        for origin in origins_of(group)
    ]
    for conandata in RECIPES.glob("*/conandata.yml"):
        for version in sources.pinned_versions(conandata):
            found += [each for pin in sources.load_pins(conandata, version) for each in pin.origins]
    return [origin for origin in found if origin.kind in ("conda", "pypi", "debian")]


def mirror_files(mirror, origins):
    """Offer those that are in this machine's store, each where its registry has it."""
    indexes = {}
    for origin in origins:
        if not origin.stored_path.is_file():
            continue
        if origin.kind == "conda":
            path = f"conda/conda-forge/{origin.place}/{origin.file_name}"
        elif origin.kind == "pypi":
            python = f"cp{origin.python.replace('.', '')}" if origin.python else "py3"
            file = f"{origin.name.replace('-', '_')}-{origin.version}-{python}-none-{origin.place}"
            path = f"pypi/{_project(origin.name)}/{file}.whl"
        elif origin.version:
            file = f"pool/main/all/{origin.name}_{origin.version.rpartition(':')[2]}_amd64.deb"
            indexes.setdefault(origin.place, []).append(f"Package: {origin.name}\nFilename: {file}")
            path = f"debian/{file}"
        else:
            initial = origin.name[: 4 if origin.name.startswith("lib") else 1]
            path = f"debian/pool/main/{initial}/{origin.name}/{origin.file_name}"
        _link(origin.stored_path, mirror / path)
    for suite, entries in indexes.items():
        index = lzma.compress("\n\n".join(entries).encode())
        put(mirror / f"debian/dists/{suite}/main/binary-amd64/Packages.xz", index)


def _project(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def _link(file, link):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(file)
