"""A copy of this machine to install into. Run these tests by `make test-deploy`."""

import os
import shutil
import socket
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import BUILD, ROOT, run  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def machine(tmp_path_factory):
    """From here on, what is written to the system's folders is thrown away with the namespace."""
    assert os.getpid() == 1 and len(socket.if_nameindex()) == 1, "this is not isolated"
    run("ip", "link", "set", "lo", "up")
    layers = tmp_path_factory.mktemp("layers")
    run("mount", "-t", "tmpfs", "tmpfs", layers)
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    for name in ("etc", "usr", "var"):
        upper, work = layers / name, layers / f"{name}.work"
        upper.mkdir()
        work.mkdir()
        run("mount", "-t", "overlay", "overlay", f"/{name}", "-o",
            f"lowerdir=/{name},upperdir={upper},workdir={work}")
    # No package starts a service, or indexes the manual pages.
    Path("/var/lib/man-db/auto-update").unlink(missing_ok=True)
    Path("/usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    Path("/usr/sbin/policy-rc.d").chmod(0o755)


@pytest.fixture(scope="session")
def tools():
    return Path(os.environ["NEPHELE_TOOLS"])


@pytest.fixture(scope="session")
def package():
    found, = BUILD.glob("nephele_*.deb")
    return found


@pytest.fixture
def installed(package):
    run("dpkg", "--install", package)
    yield
    run("dpkg", "--purge", "nephele")


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    return shutil.copytree(ROOT / "deploy/terraform",
                           tmp_path_factory.mktemp("tofu") / "deploy/terraform", symlinks=True)


@pytest.fixture(scope="module")
def tofu(tools, modules):
    """Runs it in a folder of the modules, with providers from the disk and dummy credentials."""
    settings = modules.with_name("settings")
    mirrors = "".join(f'filesystem_mirror {{\n path = "{tools}/tofu/{folder}"\n}}\n'
                      for folder in ("mirror", "plugins"))
    settings.write_text(f"provider_installation {{\n{mirrors}}}\n")
    env = {"TF_CLI_CONFIG_FILE": settings, "CHECKPOINT_DISABLE": 1, "HOME": modules.parent,
           "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test",
           "AWS_SECRET_ACCESS_KEY": "test"}

    def call(folder, *words, program=tools / "tofu/bin/tofu"):
        return run(program, f"-chdir={modules / folder}", *words, timeout=900, env=env)

    call.env = env
    return call
