"""What a site file may say. The published schema is made from these classes."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from hpcbuild.datafile import Document, Section, read_yaml
from hpcbuild.errors import HpcbuildError, Refused
from hpcbuild.install import Permissions
from hpcbuild.toolchain import parse_pythons

FORMAT_VERSION = 1
# The key that does the job of each option of `hpcbuild build`.
_SAME_NAME = (
    "binary_cache",
    "build_dir",
    "cuda",
    "cuda_arch",
    "glibc_max",
    "host",
    "module_root",
    "ort_from",
    "ort_version",
    "python",
    "toolchain",
)
_KEYS = {f"--{key.replace('_', '-')}": key for key in _SAME_NAME} | {
    "--cuda-home": "cuda_installs.X.Y.home",
    "--cudnn-home": "cuda_installs.X.Y.cudnn_home",
    "--fetch-cuda": "cuda_installs.X.Y.fetch: true",
    "--prefix": "install_root",
    "--source": "sources",
}

T = TypeVar("T")

_TEXT_OR_NUMBER = {"type": ["string", "number"]}  # an editor reads an unquoted 2.26 as a number


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} does not fit. Write it like {example}.")
        return text

    return AfterValidator(check)


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _architectures(value: object) -> object:
    """Give one spelling to 70,80 and [sm_80, sm_70], so that an exclusion finds them."""
    words = ",".join(map(str, value)) if isinstance(value, list) else value
    if not isinstance(words, str):
        return value
    parts = [part.removeprefix("sm_").replace(".", "") for part in re.split(r"[,;\s]+", words)]
    if not all(re.fullmatch("[0-9]{2,3}", part) for part in parts):
        raise ValueError(f'{words!r} does not fit. Write it like 80, or "70,80" for two in one.')
    return ",".join(sorted(set(parts), key=int))


def _pythons(value: object) -> object:
    """Give one spelling to "3.12,3.11" and [3.11, 3.12], so that an exclusion finds them."""
    words = ",".join(map(str, value)) if isinstance(value, list) else value
    try:
        return ",".join(parse_pythons(words)) or "none" if isinstance(words, str) else value
    except Refused as error:
        raise ValueError(f"{error.cause} {in_site_terms(error).fix}") from None


def _without_variables[T](value: T) -> T:
    if variable := re.search(r"\$[A-Za-z_]\w*|\$[{(][^})]*.?", str(value)):
        raise ValueError(f"variables are not expanded. Write out what {variable[0]} stands for.")
    return value


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    try:
        return (Path(str(info.context)) / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f"there is no user {path.parts[0][1:]}.") from None


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    return path


Word = Annotated[str, Field(min_length=1), WithJsonSchema(_TEXT_OR_NUMBER)]
Literally = Annotated[Word, AfterValidator(_without_variables)]  # it may be a path
Count = Annotated[int, Field(ge=1)]
Glibc = Annotated[Word, _matching(r"2\.[0-9]{1,3}", "2.26")]
CudaRelease = Annotated[Word, _matching(r"[0-9]{1,3}\.[0-9]{1,3}", "11.2")]
Cuda = Annotated[
    Word,
    AfterValidator(str.lower),
    _matching(r"none|[0-9]{1,3}\.[0-9]{1,3}", "11.2, or none for the CPU, or [none, 11.2]"),
]
Architectures = Annotated[
    str,
    BeforeValidator(_architectures),
    WithJsonSchema({"anyOf": [_TEXT_OR_NUMBER, {"type": "array", "items": _TEXT_OR_NUMBER}]}),
]
Pythons = Annotated[
    str,
    BeforeValidator(_pythons),
    WithJsonSchema({"anyOf": [_TEXT_OR_NUMBER, {"type": "array", "items": _TEXT_OR_NUMBER}]}),
]
OrtFrom = Literal["source", "prebuilt"]
TimeLimit = Annotated[Word, _matching(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", "4:00:00 or 1-12")]
Place = Annotated[
    Path,
    AfterValidator(_without_variables),
    AfterValidator(_beside_the_file),
    BeforeValidator(lambda value: value or None),  # "" would mean the site file's own folder
    WithJsonSchema({"type": "string"}),
]
ExistingPlace = Annotated[Place, AfterValidator(_existing)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]


class PermissionsSection(Section):
    read: Literal["world", "group", "user"] = "world"
    """Who may read and run what is installed."""
    write: Literal["group", "user"] = "user"
    """Who may change it."""


class ModulesSection(Section):
    format: Literal["lua", "tcl"] = "lua"
    """lua for Lmod, tcl for Environment Modules."""
    layout: Literal["flat", "hierarchical"] = "flat"
    """hierarchical files go under Core/ and cuda/X.Y/."""
    templates: ExistingPlace | None = None
    """A folder of Jinja templates that override hpcbuild's."""


class CudaInstall(Section):
    home: Place | None = None
    """The toolkit's folder."""
    cudnn_home: Place | None = None
    """cuDNN's folder."""
    cudnn_major: Count | None = None
    """cuDNN's major version, for planning on a machine that lacks cudnn_home."""
    modules: OneOrMore[Word] = ()
    """Modules that are loaded to find CUDA and cuDNN, and by the package's module."""
    fetch: bool = False
    """Download CUDA and cuDNN if they are missing. This accepts NVIDIA's licences."""


class Exclusion(Section):
    """Drops the combinations that match every key given."""

    package: OneOrMore[Word] = ()
    version: OneOrMore[Word] = ()
    ort_version: OneOrMore[Word] = ()
    ort_from: OneOrMore[OrtFrom] = ()
    cuda: OneOrMore[Cuda] = ()
    cuda_arch: OneOrMore[Architectures] = ()
    host: OneOrMore[Literally] = ()
    python: OneOrMore[Pythons] = ()


class MatrixEntry(Section):
    """One variant for each combination of the values."""

    package: OneOrMore[Word] = Field(min_length=1)
    """Recipe names, as `hpcbuild build` takes them."""
    version: OneOrMore[Word] = ()
    """Default: the recipe's choice."""
    ort_version: OneOrMore[Word] = ()
    """The ONNX Runtime of a package that depends on it."""
    ort_from: OneOrMore[OrtFrom] = ()
    """source, which is the default, or prebuilt for Microsoft's binary."""
    cuda: OneOrMore[Cuda] = Field(min_length=1)
    """X.Y, or none for the CPU."""
    cuda_arch: OneOrMore[Architectures] = ()
    """[70, 80] is two variants, and "70,80" is one for both GPUs."""
    host: OneOrMore[Literally] = ()
    """Takes the place of the site's host and glibc_max."""
    python: OneOrMore[Pythons] = ()
    """Also the Python package. [3.11, 3.12] is two variants, and "3.11,3.12" is one for both."""
    exclude: OneOrMore[Exclusion] = ()
    toolchain: Literally | None = None
    """Overrides the site's."""
    sources: dict[str, ExistingPlace] = {}
    """Local checkouts or archives, by source name."""
    options: dict[str, Word] = {}
    """Conan options, by KEY or DEPENDENCY:KEY."""


class Job(Section):
    partition: Word | None = None
    account: Word | None = None
    time: TimeLimit | None = None
    options: OneOrMore[Literally] = ()
    """More arguments for sbatch, one a value."""
    setup: OneOrMore[Word] = ()
    """Bash lines that the job runs first."""


class SlurmSection(Job):
    cpus: Count | None = None
    """CPUs for each build job. Default: a whole node."""
    gpu_test: Job | None = None
    """If present, a CUDA variant gets its module only after this job has run it on a GPU."""


class SiteFile(Section):
    """A site's matrix of builds. Relative paths start at this file's folder."""

    model_config = ConfigDict(title="hpcbuild site file")

    format_version: int = Field(FORMAT_VERSION, ge=FORMAT_VERSION, le=FORMAT_VERSION)
    install_root: Place
    """Each variant gets a prefix in this folder."""
    module_root: Place
    """Module files go under this folder."""
    host: Literally | None = None
    """A preset such as sles15.2, or a host file. Give this or glibc_max."""
    glibc_max: Glibc | None = None
    """The oldest glibc that must load the packages."""
    toolchain: Literally | None = None
    """A toolchain's name or file."""
    group: Word | None = None
    """The Unix group of all that is installed."""
    permissions: PermissionsSection = PermissionsSection()
    modules: ModulesSection = ModulesSection()
    cuda_installs: dict[CudaRelease, CudaInstall] = {}
    """Where each CUDA release of the matrix comes from."""
    recipes: OneOrMore[ExistingPlace] = ()
    """Folders of the site's own recipes, searched before hpcbuild's."""
    binary_cache: Place | None = None
    """A shared folder of finished builds."""
    build_dir: Place | None = None
    """Where to compile, such as a node's local disk."""
    slurm: SlurmSection = SlurmSection()
    matrix: OneOrMore[MatrixEntry] = Field(min_length=1)

    @property
    def access(self) -> Permissions:
        return Permissions(self.group, self.permissions.read, self.permissions.write)


def in_site_terms[T](error: T) -> T:
    """Reword a fix that names options of `hpcbuild build`, but leave `commands` as they are."""
    a_value = r"[0-9][\w.,]*\w|none|manylinux\w+|\w+=PATH"
    pattern = rf"`[^`]*`|(?<![\w-])({'|'.join(_KEYS)})(?![\w-])(?: ({a_value}))?"

    def reword(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        value = re.sub(r"(.+)=(.+)", r"{\1: \2}", found[2] or "")
        return f"`{_KEYS[found[1]]}{value and f': {value}'}`"

    if isinstance(error, HpcbuildError):
        error.fix = re.sub(pattern, reword, error.fix)
    return error


def read_site_file(path: Path) -> tuple[SiteFile, Document]:
    document = read_yaml(path, may_be_empty=lambda location: location == ("slurm", "gpu_test"))
    file = document.check(SiteFile)
    if not (file.host or file.glibc_max or all(entry.host for entry in file.matrix)):
        raise document.mistake(
            ("host",),
            "this key, or glibc_max, is required.",
            "Name the hosts that must load the packages, such as `host: sles15.2`.",
        )
    return file, document


class _OneValueForAList(GenerateJsonSchema):
    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed["items"], listed]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def site_schema() -> dict[str, Any]:
    schema = SiteFile.model_json_schema(schema_generator=_OneValueForAList)
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}
