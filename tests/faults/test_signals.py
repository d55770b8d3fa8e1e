import signal

import pytest
from support.installs import names_in
from support.namespaces import processes_in, wait_until
from support.upgrade import finished

EXIT_CODES = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 128 + signal.SIGTERM}


@pytest.mark.parametrize("number", EXIT_CODES, ids=lambda number: number.name)
def test_a_signal_at_each_step(upgrade_from, server, number):
    """Each run gets further than the one before, so each also shows that a next run goes on."""
    upgrade = upgrade_from(is_compiled=False)

    def check(version):
        assert upgrade.working_version() == version
        if number == signal.SIGTERM:
            assert processes_in(upgrade.home) == []
            assert upgrade.leftovers() == []
        wait_until(lambda: not processes_in(upgrade.home), seconds=20)

    def signal_when(condition):
        process = upgrade.start()
        wait_until(condition)
        process.send_signal(number)
        finished(process, EXIT_CODES[number])
        check("1.0")

    def signal_at(words, version):
        upgrade.run(interrupt=(int(number), words), exit_code=EXIT_CODES[number])
        check(version)

    server.faults.append("stall")
    signal_when(server.half_sent.is_set)
    signal_at("Checking the compilers", "1.0")
    hold = upgrade.home / "hold-toy"
    hold.touch()
    signal_when(lambda: hold.with_suffix(".reached").exists() and processes_in(upgrade.home))
    hold.unlink()
    signal_at(f"onto {upgrade.home}/packages", "1.0")
    signal_at("Finishing the package", "1.0")
    signal_at("Checking it for", "1.0")
    signal_at("loads with every symbol bound", "1.0")
    signal_at(f"onto {upgrade.prefix}", "1.0")
    signal_at(f"onto {upgrade.prefix.parent}/onnxruntime-2.0", "2.0")  # the tarball
    signal_at(f"onto {upgrade.folder}/modules", "2.0")

    upgrade.run()
    assert upgrade.working_version() == "2.0"
    assert names_in(upgrade.folder / "modules/onnxruntime") == ["2.0-cpu-glibc2.26.lua"]
    assert upgrade.leftovers() == []
