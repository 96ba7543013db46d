"""The Terraform modules under OpenTofu, with mock providers and against moto on loopback."""

import base64
import hashlib
import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from recipes import examples
from support import BUILD, ROOT, assert_refused, free_port, run, wait_until

ZONES = [f"us-west-2{letter}" for letter in "abcd"]
DEBIAN = {"ami_id": "ami-0123456789abcdef0", "name": "debian-12-amd64-1", "description": "Debian",
          "owner_id": "136693071363", "public": True, "state": "available", "platform": None,
          "architecture": "x86_64", "virtualization_type": "hvm", "image_type": "machine",
          "root_device_name": "/dev/xvda", "root_device_type": "ebs"}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    return shutil.copytree(ROOT / "deploy/terraform",
                           tmp_path_factory.mktemp("tofu") / "deploy/terraform", symlinks=True)


@pytest.fixture(scope="module")
def tofu(tools, modules):
    """Runs it in a folder of the modules, with providers from the disk and dummy credentials."""
    settings = modules.with_name("settings")
    settings.write_text('provider_installation {\n filesystem_mirror {\n'
                        f'  path = "{tools}/tofu/mirror"\n }}\n}}\n')
    env = {"TF_CLI_CONFIG_FILE": settings, "CHECKPOINT_DISABLE": 1, "HOME": modules.parent,
           "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test",
           "AWS_SECRET_ACCESS_KEY": "test"}

    def call(folder, *words, **options):
        return run(tools / "tofu/bin/tofu", f"-chdir={modules / folder}", *words, timeout=900,
                   env=env | options.pop("env", {}), **options)

    call.env = env
    return call


def test_the_format(tofu):
    assert tofu(".", "fmt", "-check", "-recursive").stdout == ""


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_module_and_its_example_are_valid_and_pass_with_mocks(tofu, cloud):
    for folder in (cloud, f"{cloud}/example"):
        tofu(folder, "init")
        assert json.loads(tofu(folder, "validate", "-json").stdout)["diagnostics"] == []
    assert " 0 failed" in tofu(cloud, "test", "-no-color").stdout


@pytest.fixture(scope="module")
def moto(tools, modules):
    port, images = free_port(), modules.with_name("images.json")
    images.write_text(json.dumps([DEBIAN]))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([tools / "moto/bin/python", "-m", "moto.server", "-H", "127.0.0.1",
                           "-p", str(port)], stderr=subprocess.DEVNULL,
                          env={"MOTO_AMIS_PATH": str(images)}) as server:
        try:
            wait_until(listens, "moto", timeout=120)
            yield {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                   "AWS_DEFAULT_REGION": "us-west-2",
                   "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
                   "AWS_EC2_METADATA_DISABLED": "true"}
        finally:
            server.kill()


@pytest.fixture(scope="module")
def ec2(tools, moto):
    def describe(what, **which):
        script = ("import boto3, json, sys\n"
                  "call = getattr(boto3.client('ec2'), sys.argv[1])\n"
                  "print(json.dumps(call(**json.loads(sys.argv[2])), default=str))")
        return json.loads(run(tools / "moto/bin/python", "-c", script, f"describe_{what}",
                              json.dumps(which), env=moto).stdout)

    return describe


@pytest.fixture(scope="module")
def applied(tofu, tools, modules, moto):
    """Follows the manual, short of the tunnel, and returns the command that applied."""
    home = tofu.env["HOME"]
    (home / ".ssh").mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / ".ssh/id_ed25519")
    steps = examples("deployment.md", "Hosts from Terraform", {
        "https://…": "https://packages.example", '"…"': f'"{"AB" * 32}"', "sshuttle": "echo"})[0]

    def shell(script, **options):
        return run("sh", "-ec", script, cwd=modules.parents[1], timeout=900, **options,
                   env=tofu.env | moto | {"PATH": f"{tools}/tofu/bin:/usr/bin"})

    assert "-r admin@" in shell(steps, input="yes\n").stdout
    return lambda verb, **options: shell(
        steps.split("tofu output")[0].replace("tofu init", "").replace("apply", verb), **options)


def test_aws_gets_its_nodes_in_distinct_zones_and_keeps_their_disks(applied, ec2):
    hosts = {tag["Value"]: host for group in ec2("instances")["Reservations"]
             for host in group["Instances"] for tag in host["Tags"] if tag["Key"] == "Name"}
    nodes = [hosts[f"nephele-node-{number}"] for number in range(1, 5)]
    assert [node["Placement"]["AvailabilityZone"] for node in nodes] == ZONES
    assert [name for name, host in hosts.items() if host.get("PublicIpAddress")] == [
        "nephele-gateway"]
    disks = [disk for disk in ec2("volumes")["Volumes"]
             if {"Key": "Snapshots", "Value": "never"} in disk.get("Tags", [])]
    assert [(disk["Encrypted"], disk["State"]) for disk in disks] == [(True, "in-use")] * 6

    replace = examples("operations.md", "Replacing a node")[0].split()[-1]
    plan = applied(f"plan -no-color {replace}").stdout
    assert 'aws_instance.host["node-2"]' in plan and "nephele.aws_ebs_volume.state" not in re.sub(
        ".*Refreshing.*", "", plan)
    assert "prevent_destroy" in applied("plan -destroy", check=False).stderr


def test_the_script_reads_the_outputs(applied, modules, tmp_path):
    done = run(BUILD / "bin/nephele-setup", modules / "aws/example/hosts.json", tmp_path / "admin",
               check=False)
    assert_refused(done, "combiner-1: ssh: connect to host 10.74.16.100", "unreachable")


def test_cloud_init_accepts_the_user_data(applied, ec2, tools, tmp_path):
    unpacked = tools / "cloud-init"
    hosts = [host["InstanceId"] for group in ec2("instances")["Reservations"]
             for host in group["Instances"] if not host.get("PublicIpAddress")]
    assert len(hosts) == 6
    for host in hosts:
        given = ec2("instance_attribute", InstanceId=host, Attribute="userData")
        text = base64.b64decode(given["UserData"]["Value"]).decode()
        assert "PRIVATE KEY" not in text and "ab" * 32 in text
        (tmp_path / "user-data").write_text(text)
        done = run(sys.executable, unpacked / "usr/bin/cloud-init", "schema", "--config-file",
                   tmp_path / "user-data",
                   env={"PYTHONPATH": unpacked / "usr/lib/python3/dist-packages"})
        assert "Valid" in done.stdout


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
