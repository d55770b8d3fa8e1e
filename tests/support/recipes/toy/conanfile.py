from pathlib import Path

from conan import ConanFile
from conan.tools.cmake import CMake


class Toy(ConanFile):
    name = "toy"
    package_type = "shared-library"
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeToolchain"

    def layout(self):
        self.folders.build = self.folders.generators = "build"

    def build(self):
        cmake = CMake(self)
        cmake.configure({"TOY_VERSION": self.version}, Path(self.recipe_folder, "code"))
        cmake.build()

    def package(self):
        CMake(self).install()

    def package_info(self):
        self.cpp_info.libs = ["toy"]
