"""Report the libraries that were not found, once all that the inputs load is known."""

from hpcbuild.verify.checks.needs import describe_miss, describe_preloaded
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.report import Finding
from hpcbuild.verify.survey import Survey


def report_misses(inspection: Inspection, survey: Survey) -> None:
    # Wheels share one process, and Python code imports their parts in an order that works.
    loaded_by_wheels = {
        file.name: file
        for load, source in inspection.loads.items()
        if source.is_wheel
        for file in load.files[1:]
    }
    for load, source in inspection.loads.items():
        for file, name, miss in load.misses:
            if miss.path and miss.obstacle:
                where = inspection.catalog.name_of(miss.path)
                message = f"needs {name}, but {where} is {miss.obstacle.what}"
                finding = Finding("error", "library-unloadable", message, miss.obstacle.fix, name)
            elif source.is_wheel and name in loaded_by_wheels:
                finding = describe_preloaded(name, inspection.name_of(loaded_by_wheels[name]))
            else:
                namesake = survey.namesakes.get((source, name))
                other = inspection.name_of(namesake) if namesake else None
                finding = describe_miss(file, name, other, inspection.target)
            inspection.add(file, [finding], load)
