"""The Terraform modules with mock providers, and the script of a host's first boot."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, assert_refused, run


def test_the_format(tofu):
    assert tofu(".", "fmt", "-check", "-recursive").stdout == ""


@pytest.mark.parametrize("cloud", ["aws", "azure"])
@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_a_module_and_its_example_are_valid_and_pass_with_mocks(tofu, tools, name, cloud):
    program = shutil.which(name, path=f"{tools}/tofu/bin:{os.environ['PATH']}")
    if not program:
        pytest.skip(f"{name} is not installed")
    for folder in (cloud, f"{cloud}/example"):
        tofu(folder, "init", program=program)
        validated = tofu(folder, "validate", "-json", program=program).stdout
        assert json.loads(validated)["diagnostics"] == []
    assert " 0 failed" in tofu(cloud, "test", "-no-color", program=program).stdout


def test_the_first_boot_checks_the_package_and_formats_only_a_blank_disk(package, tmp_path):
    """There is no disk to mount here and no mirror, so those two programs only take notes."""
    for name in ("mount", "apt-get"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{tmp_path}/calls\n')
        (tmp_path / name).chmod(0o755)
    disk, checksum = tmp_path / "disk", hashlib.sha256(package.read_bytes()).hexdigest()
    disk.write_bytes(bytes(16 << 20))

    def boot(sha256):
        return run(ROOT / "deploy/terraform/shared/first-boot", disk, f"file://{package}", sha256,
                   env={"PATH": f"{tmp_path}:/usr/sbin:/usr/bin"}, check=False)

    assert_refused(boot("0" * 64), "does not have the checksum", "nothing was installed")
    assert "apt-get" not in (tmp_path / "calls").read_text()
    formatted = disk.read_bytes()
    assert b"nephele" in formatted[:4096]
    assert boot(checksum).returncode == 0
    assert f"{checksum}.deb" in (tmp_path / "calls").read_text() and disk.read_bytes() == formatted
    assert Path("/etc/fstab").read_text().count("LABEL=nephele") == 1
