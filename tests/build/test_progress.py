from hpcbuild.build.conan import first_error
from hpcbuild.build.progress import Progress


def shown(monkeypatch, capsys, timed_lines):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    progress = Progress()
    for clock[0], line in timed_lines:
        progress.read(f"{line}\n")
    return capsys.readouterr().err.splitlines()


def test_time_left_follows_the_costs_and_ignores_cached_objects(monkeypatch, capsys):
    costs = {"cached.cc": 600, "first.cc": 60, "long.cu": 300}
    lines = [(0, f"-- hpcbuild-cost {name} {cost}") for name, cost in costs.items()]
    lines.append((0.1, "[1/3] Building CXX object CMakeFiles/a.dir/batches/cached.cc.o"))
    lines.append((120, "[2/3] Building CXX object CMakeFiles/a.dir/batches/first.cc.o"))
    assert shown(monkeypatch, capsys, lines) == ["  2 of 3 objects, about 10 min left"]


def test_the_first_error_is_shown_and_not_the_last(tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "NVCC_ERROR = nvcc fatal   : Unknown option, which CMake only probes for\n"
        "FAILED: a.o\ng++ -Wno-error=comment -c a.cc\n"
        "a.cc:3:5: error: 'x' was not declared\n" + "filler\n" * 50 + "ERROR: conanfile.py\n"
    )
    assert first_error(log).startswith("a.cc:3:5: error: 'x' was not declared")
