"""Microsoft's binaries of ONNX Runtime: find one, judge it for a target, install it."""

from hpcbuild.build.prebuilt.assets import Asset, choose_asset
from hpcbuild.build.prebuilt.download import Download, fetch_asset
from hpcbuild.build.prebuilt.install import install_prebuilt
from hpcbuild.build.prebuilt.verdict import Verdict, judge

__all__ = [
    "Asset",
    "Download",
    "Verdict",
    "choose_asset",
    "fetch_asset",
    "install_prebuilt",
    "judge",
]
