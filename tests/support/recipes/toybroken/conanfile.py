from conan import ConanFile


class ToyBroken(ConanFile):
    name = "toybroken"
    settings = "os", "arch", "compiler", "build_type"

    def build(self):
        compiler = self.conf.get("tools.build:compiler_executables")["c"]
        self.run(f"{compiler} -c {self.recipe_folder}/code/broken.c")
