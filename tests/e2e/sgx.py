"""The Open Enclave SDK, where it is installed."""

import re
from pathlib import Path

import pytest
from support import BUILD, run

PREFIX = run("pkg-config", "--variable=prefix", "oeenclave-clang", check=False).stdout.strip()

needs_sdk = pytest.mark.skipif(not PREFIX, reason="pkg-config finds no Open Enclave SDK")


def oesign(*words):
    return run(Path(PREFIX) / "bin" / "oesign", *words).stdout


def measurement(image):
    return re.search(r"^mrenclave=(\w+)", oesign("dump", "-e", image), re.M)[1]


def sign_image(path, **changes):
    """The build's enclave for simulation, with other settings such as SecurityVersion=2."""
    folder = BUILD / "enclave"
    settings = dict(re.findall(r"^(\w+)=(\w+)", (folder / "settings").read_text(), re.M)) | changes
    config = path.with_suffix(".conf")
    config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    oesign("sign", "-c", config, "-e", folder / "enclave-sim.elf", "-k", folder / "throwaway.pem",
           "-o", path)
    return path
