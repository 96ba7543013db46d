"""`nephele sign`, checked by other people's code."""

import ctypes
import hashlib
import os
import pty
import subprocess

import bip32utils
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import utils

from support import BIN, assert_refused, verify, verify_digest

CURVES = {"p256": "secp256r1", "p384": "secp384r1", "secp256k1": "secp256k1"}
SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@pytest.fixture(scope="module")
def keys(cluster):
    return {curve: cluster.create_key(curve, curve) for curve in CURVES}


def from_raw(raw):
    half = len(raw) // 2
    return utils.encode_dss_signature(int.from_bytes(raw[:half]), int.from_bytes(raw[half:]))


def signatures(cluster):
    return cluster.status()["combiners"][0]["signatures"]


@pytest.mark.parametrize("threshold, nodes", [(1, 3), (2, 5), (4, 9)])
def test_every_curve_signs_short_and_long_digests(make_cluster, threshold, nodes):
    cluster = make_cluster(nodes=nodes, threshold=threshold)
    for curve, standard_name in CURVES.items():
        key = cluster.create_key(curve, curve)
        assert key.curve.name == standard_name
        for digest in (b"\x01", os.urandom(20), bytes(32), b"\xff" * 48, os.urandom(64)):
            verify_digest(key, cluster.sign(curve, digest, "--hash", "none"), digest)


def test_it_signs_without_prefetching(cluster, keys):
    cluster.combiner().set("prefetch", "off")
    cluster.combiner().restart()
    for curve, key in keys.items():
        cluster.assert_signs(curve, key)
    with cluster.load("p256", threads=4) as load:
        load.wait_for(50)
    assert load.failures == []
    cluster.combiner().set("prefetch", "on")
    cluster.combiner().restart()
    cluster.wait_until_current()


@pytest.mark.parametrize("flags, algorithm", [
    ([], hashes.SHA256()), (["--hash=sha384"], hashes.SHA384()),
    (["--hash", "SHA512"], hashes.SHA512())])
def test_hashes(cluster, keys, flags, algorithm):
    for message in (b"", b"a message\r\n"):
        verify(keys["p256"], cluster.sign("p256", message, *flags), message, algorithm)


@pytest.mark.parametrize("curve, size", [("p256", 64), ("p384", 96)])
def test_raw_and_recoverable(cluster, keys, curve, size):
    raw = cluster.sign(curve, b"m", "--format", "raw")
    recoverable = cluster.sign(curve, b"m", "--format", "recoverable")
    assert len(raw) == size == len(recoverable) - 1 and recoverable[-1] < 4
    verify(keys[curve], from_raw(raw), b"m")
    verify(keys[curve], from_raw(recoverable[:-1]), b"m")


def test_a_file_larger_than_the_memory_allowed(cluster, keys, tmp_path):
    large, out, size = tmp_path / "large", tmp_path / "large.sig", 80 << 20
    with open(large, "wb") as file:
        file.truncate(size + 1)
    subprocess.run(["sh", "-c", 'ulimit -d 32768; exec "$@"', "sh", BIN / "nephele", "--config",
                    cluster.config, "sign", "p256", large, "--out", out], check=True, timeout=60)
    verify(keys["p256"], out.read_bytes(), bytes(size + 1))


def test_a_terminal_gets_hexadecimal(cluster, keys):
    ours, theirs = pty.openpty()
    with open(ours) as terminal, open(theirs, "w") as out:
        subprocess.run([BIN / "nephele", "sign", "p256", "-", "--config", cluster.config],
                       input=b"m", stdout=out, check=True, timeout=60)
        verify(keys["p256"], bytes.fromhex(terminal.readline()), b"m")


def test_bad_input_costs_no_signature_and_no_file(cluster, keys, tmp_path):
    out, empty, long = tmp_path / "out", tmp_path / "empty", tmp_path / "long"
    out.write_text("precious")
    empty.touch()
    long.write_bytes(bytes(65))
    before = signatures(cluster)
    for words, status, phrase in [
            (["p256", tmp_path / "missing"], 1, "No such file"),
            (["p256", tmp_path], 1, "Is a directory"),
            (["p256", empty, "--hash", "none"], 1, "is empty"),
            (["p256", long, "--hash", "none"], 1, "1 to 64 raw bytes"),
            (["nobody", long], 1, 'no such key: "nobody"'),
            (["p256", long, "--hash", "md5"], 2, "sha256, sha384, sha512 or none"),
            (["p256", long, "--format", "pem"], 2, "der, raw or recoverable"),
            (["p256", long, "--path", "m/1"], 2, "only from secp256k1"),
            (["p256", out], 2, "would be lost")]:
        done = cluster.run("sign", *words, "--out", out, check=False)
        assert_refused(done, phrase, status=status)
    for target in (tmp_path, tmp_path / "missing" / "out", out / "out"):
        done = cluster.run("sign", "p256", long, "--out", target, check=False)
        assert_refused(done, "cannot write", target)
    assert out.read_text() == "precious"
    assert signatures(cluster) == before


def test_a_key_for_agreement_does_not_sign(cluster):
    cluster.run("key", "create", "exchange", "--use", "agree")
    assert cluster.json("key", "show", "exchange")["use"] == "agree"
    assert_refused(cluster.run("sign", "exchange", "-", check=False), "key agreement")


def recover(signature, digest):
    """The compressed public key, by libsecp256k1."""
    library = ctypes.CDLL("libsecp256k1.so")
    context = ctypes.c_void_p.in_dll(library, "secp256k1_context_static")
    parsed, key, out = (ctypes.create_string_buffer(size) for size in (65, 64, 33))
    assert library.secp256k1_ecdsa_recoverable_signature_parse_compact(
        context, parsed, signature[:64], signature[64])
    assert library.secp256k1_ecdsa_recover(context, key, parsed, digest)
    compressed = 0x102
    library.secp256k1_ec_pubkey_serialize(
        context, out, ctypes.byref(ctypes.c_size_t(33)), key, compressed)
    return out.raw


@pytest.mark.parametrize("steps", [[], [0], [44, 0, 2**31 - 1], list(range(32))])
def test_derived_keys_agree_with_a_wallet(cluster, keys, steps):
    def public(*flags):
        return cluster.run("key", "public", "secp256k1", *flags).stdout

    theirs = bip32utils.BIP32Key.fromExtendedKey(public("--xpub").strip())
    for step in steps:
        theirs = theirs.ChildKey(step)
    path = "/".join(["m", *map(str, steps)])
    assert public("--xpub", "--path", path).strip() == theirs.ExtendedKey(private=False)
    ours = serialization.load_pem_public_key(public("--path", path).encode())
    assert theirs.PublicKey() == ours.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
    for message in (b"a", b"b", b"c"):
        signature = cluster.sign("secp256k1", message, "--path", path, "--format", "recoverable")
        assert recover(signature, hashlib.sha256(message).digest()) == theirs.PublicKey()
        assert int.from_bytes(signature[32:64]) <= SECP256K1_ORDER // 2


@pytest.mark.parametrize("path, phrase", [
    ("m/44'/0", "hardened"), ("m/0h", "private key in one place"), ("m/2147483648", "hardened"),
    ("m/4294967296", "such as m/0/1"), ("0/1", "such as"), ("m/", "such as"), ("m/-1", "such as"),
    ("m" + "/0" * 33, "at most 32")])
def test_a_bad_path_is_refused_with_the_reason(cluster, keys, path, phrase):
    for words in (["key", "public", "secp256k1"], ["sign", "secp256k1", "-"]):
        assert_refused(cluster.run(*words, "--path", path, check=False), phrase, status=2)
