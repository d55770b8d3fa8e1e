from pathlib import Path

from conan import ConanFile
from conan.tools.cmake import CMake


class ToyApp(ConanFile):
    name = "toyapp"
    package_type = "application"
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeToolchain", "CMakeDeps"
    requires = "toy/[*]"

    def layout(self):
        self.folders.build = self.folders.generators = "build"

    def build(self):
        cmake = CMake(self)
        cmake.configure(build_script_folder=Path(self.recipe_folder, "code"))
        cmake.build()

    def package(self):
        CMake(self).install()
