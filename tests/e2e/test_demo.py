"""The script behind `make demo`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, run, wait_until

DEMO = [ROOT / "scripts/demo", BUILD]


@pytest.fixture
def temporary(tmp_path):
    """The demo's TMPDIR, of which neither a file nor a process may be left."""
    def left_running():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if bytes(folder) in (process / "cmdline").read_bytes():
                    found.append(process.name)
            except OSError:
                continue
        return found

    folder = tmp_path / "a folder"
    folder.mkdir()
    yield folder
    wait_until(lambda: not left_running(), "the demo's processes to end", 5)
    assert list(folder.iterdir()) == []


def test_the_demo_serves_before_and_after_a_node_dies(temporary):
    done = run(*DEMO, env={"TMPDIR": temporary})
    before, after = done.stdout.split("$ kill -KILL")
    assert "Hello over TLSv1.3" in before and "Hello over TLSv1.3" in after


def test_an_interrupted_demo_cleans_up(temporary):
    with subprocess.Popen(DEMO, env=os.environ | {"TMPDIR": str(temporary)}, text=True,
                          stdout=subprocess.PIPE, start_new_session=True) as demo:
        assert any("Fetch a page" in line for line in demo.stdout)
        os.killpg(demo.pid, signal.SIGTERM)
        demo.stdout.close()
        assert demo.wait(30) != 0
