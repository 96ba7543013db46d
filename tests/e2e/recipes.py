"""The manual's examples, as written, and the settings under which OpenSSL finds our modules."""

import os
import re

from support import BIN, LIB, ROOT, run

MODULES = {"OPENSSL_ENGINES": LIB / "engines-3", "OPENSSL_MODULES": LIB / "ossl-modules"}
ORDERS = ["default-first", "nephele-first"]


def examples(page, heading, replacing=None):
    """The fenced blocks under a heading. `replacing` moves system paths and ports elsewhere."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for written, actual in (replacing or {}).items():
        assert written in section
        section = section.replace(written, str(actual))
    return re.findall(r"^```\w*\n(.*?)^```$", section, re.M | re.S)


def shell(script, folder, env):
    return run("sh", "-ec", script, cwd=folder, env=env | {"PATH": f"{BIN}:{os.environ['PATH']}"})


def openssl_settings(heading, cluster, folder, edit=lambda text: text):
    """An environment in which only the manual's openssl.cnf says where the cluster is."""
    blocks = examples("openssl.md", heading, {"/etc/nephele/client.conf": cluster.config})
    path = folder / "openssl.cnf"
    path.write_text(edit(next(block for block in blocks if block.startswith("openssl_conf"))))
    return MODULES | {"OPENSSL_CONF": path, "NEPHELE_CONFIG": folder / "overruled.conf"}


def provider_settings(cluster, folder, order=ORDERS[0]):
    def arrange(text):
        if order == "default-first":
            return text
        swapped, count = re.subn(r"^(default = .*\n)(nephele = .*\n)", r"\2\1", text, flags=re.M)
        assert count == 1
        return swapped

    return openssl_settings("The provider", cluster, folder, arrange)


class Site:
    """A new key with a self-signed certificate and a reference file."""

    def __init__(self, cluster, folder, name, curve="p256"):
        self.name = name
        self.public_key = cluster.create_key(name, curve)
        self.certificate = folder / f"{curve}.crt"
        self.certificate.write_text(
            cluster.run("key", "certificate", name, "--self-signed", "--dns", "localhost").stdout)
        self.reference = folder / f"{curve}.key"
        self.reference.write_text(cluster.run("key", "file", name).stdout)
