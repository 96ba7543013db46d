"""The fixtures of the end-to-end tests."""

import ctypes
import os

import pytest

pytest.register_assert_rewrite("support")

from clusters import (  # noqa: E402, F401
    cluster, make_cluster, make_module_cluster, pytest_runtest_makereport)
from support import run  # noqa: E402

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


@pytest.fixture(scope="session", autouse=True)
def own_namespaces():
    """Where that is allowed, tests that run side by side cannot take each other's ports. Nor can
    one copy another's mounts into a new namespace, which would outlast their `umount`."""
    if ("PYTEST_XDIST_WORKER" in os.environ
            and ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0):
        run("mount", "--make-rprivate", "/", check=False)  # A chroot may be no mount point.
        run("ip", "link", "set", "lo", "up")
