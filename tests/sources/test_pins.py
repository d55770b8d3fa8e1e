import dataclasses

import pytest
from support.origins import put

from hpcbuild.errors import Refused
from hpcbuild.files import sha256_of
from hpcbuild.paths import RECIPES
from hpcbuild.sources import fetch_source, load_pins, unpack
from hpcbuild.sources.origins import UpstreamOrigin

CONANDATA = RECIPES / "onnxruntime" / "conandata.yml"
PINS = load_pins(CONANDATA, "1.21.0")
URL = {"url": "https://up.invalid/a.tgz", "sha256": "a" * 64}
# A file that the build compiles or includes, by its path in upstream's layout.
LANDMARKS = {
    "onnxruntime": "onnxruntime/core/session/inference_session.cc",
    "abseil": "absl/base/config.h",
    "onnx": "onnx/defs/schema.cc",
    "protobuf": "src/google/protobuf/message_lite.cc",
    "re2": "re2/re2.cc",
    "flatbuffers": "include/flatbuffers/base.h",
    "date": "include/date/date.h",
    "gsl": "include/gsl/span",
    "safeint": "SafeInt.hpp",
    "json": "single_include/nlohmann/json.hpp",
    "cpuinfo": "src/x86/isa.c",
    "eigen": "Eigen/src/Core/MathFunctions.h",
    "mp11": "include/boost/mp11/algorithm.hpp",
    "cutlass": "include/cutlass/version.h",
    "cudnn_frontend": "include/cudnn_frontend.h",
}
every_pin = pytest.mark.parametrize("pin", PINS, ids=lambda pin: pin.name)


def is_upstream(origin):
    return isinstance(origin, UpstreamOrigin)


@every_pin
def test_each_source_has_a_registry_first_and_upstream_last(pin):
    assert (is_upstream(pin.origins[0]), is_upstream(pin.origins[-1])) == (False, True)
    assert pin.cuda_only == (pin.name in ("cutlass", "cudnn_frontend"))


def test_a_windows_copy_of_the_pins_reads_the_same(tmp_path):
    put(tmp_path / "c.yml", b"\xef\xbb\xbf" + CONANDATA.read_bytes().replace(b"\n", b"\r\n"))
    assert load_pins(tmp_path / "c.yml", "1.21.0") == PINS


def test_unquoted_versions_keep_their_digits(tmp_path):
    put(tmp_path / "c.yml", b"sources: {1.20: {a: {version: 2.10, license: MIT, origins: []}}}")
    assert load_pins(tmp_path / "c.yml", "1.20")[0].version == "2.10"


def test_an_unknown_release_lists_the_known_ones():
    with pytest.raises(Refused, match=r"onnxruntime 1\.9 is not") as caught:
        load_pins(CONANDATA, "1.9")
    assert "1.21.0" in caught.value.fix


def test_a_newer_format_is_refused(tmp_path):
    put(tmp_path / "c.yml", b"format: 2\nsources: {}")
    with pytest.raises(Refused, match="format 2"):
        load_pins(tmp_path / "c.yml", "1")


def test_the_fingerprint_follows_content_and_not_place(make_pin):
    first = make_pin(URL).fingerprint
    assert make_pin(URL | {"url": "https://moved.invalid/b.tgz"}).fingerprint == first
    assert make_pin(URL | {"sha256": "b" * 64}).fingerprint != first
    assert make_pin(URL, leave_out=["docs"]).fingerprint != first


@pytest.mark.parametrize(
    ("origin", "reason"),
    [
        ({"url": URL["url"]}, "no 'sha256'"),
        (URL | {"sha256": "abc"}, "not a valid sha256"),
        (URL | {"shaa": "1"}, "'shaa' is not a key"),
        (URL | {"take": {"a": "../b"}}, "not a path inside"),
        ({"git": URL["url"], "commit": "v1.0"}, "not a valid commit"),
        ({"git": "--upload-pack=x", "commit": "a" * 40}, "not a valid git"),
        ({"debian": "../a.tgz", "suite": "sid", "sha256": "a" * 64}, "not a valid debian"),
        ({"npm": "a", "sha256": "a" * 64}, "none of the keys"),
    ],
)
def test_a_loose_or_mistyped_pin_is_refused(make_pin, origin, reason):
    with pytest.raises(Refused, match=f"source toy of 1.0: .*{reason}"):
        make_pin(origin)


def landmark_checksums(pin, origins, folder):
    found = set()
    for number, origin in enumerate(origins):
        stored = fetch_source(dataclasses.replace(pin, origins=(origin,)), offline=False)
        unpack(stored, folder / str(number))
        found.add(sha256_of(folder / str(number) / LANDMARKS[pin.name]))
    return found


@pytest.mark.real_files
@every_pin
def test_the_registries_serve_each_pin_in_upstream_s_layout(pin, tmp_path):
    origins = [origin for origin in pin.origins if not is_upstream(origin)]
    assert len(landmark_checksums(pin, origins, tmp_path)) == 1


@pytest.mark.upstream
@every_pin
def test_upstream_serves_what_the_registry_does(pin, tmp_path):
    if not all(origin.routes() for origin in pin.origins):
        pytest.skip("HPCBUILD_ORIGINS leaves out an origin")
    assert len(landmark_checksums(pin, pin.origins, tmp_path)) == 1
