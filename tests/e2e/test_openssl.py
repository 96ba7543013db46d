"""The openssl command, through the engine and through the provider in both orders."""

import base64
import shlex
import sys
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from recipes import MODULES, ORDERS, Site, examples, openssl_settings, provider_settings, shell
from servers import TLS12, TLS13, Server
from support import LIB, ROOT, free_port, run, set_setting, verify, verify_digest

MESSAGE = b"A message to sign.\n"
ENGINE = ["-engine", "nephele", "-keyform", "engine"]
LABEL = "NEPHELE KEY REFERENCE"
WAYS = {"engine": lambda name: [*ENGINE, "-sign", name],
        "provider": lambda name: ["-provider", "nephele", "-provider", "default",
                                  "-sign", f"nephele:{name}"]}


@pytest.fixture(scope="module")
def www(cluster, tmp_path_factory):
    return Site(cluster, tmp_path_factory.mktemp("www"), "www")


@pytest.fixture(autouse=True)
def message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "message").write_bytes(MESSAGE)


@pytest.fixture(params=ORDERS)
def provider(request, cluster, tmp_path):
    return provider_settings(cluster, tmp_path, request.param)


@pytest.fixture
def engine(cluster):
    return MODULES | cluster.env


def openssl(env, *words, **options):
    return run("openssl", *words, env=env, text=False, **options).stdout


def refusal(env, *words):
    done = run("openssl", *words, env=env, check=False, errors="replace")
    assert done.returncode == 1, done
    return done.stderr


def assert_self_signed(path, public_key):
    certificate = x509.load_pem_x509_certificate(path.read_bytes())
    assert certificate.public_key().public_numbers() == public_key.public_numbers()
    verify(public_key, certificate.signature, certificate.tbs_certificate_bytes)


def assert_serves(heading, www, folder, env):
    port = free_port()
    blocks = examples("openssl.md", heading, {"4433": port, "-cert www.crt": "-cert served.crt"})
    (folder / "served.crt").write_bytes(www.certificate.read_bytes())
    command = shlex.split(next(block for block in blocks if "s_server" in block))
    with Server(folder, command, port, www.certificate, env) as server:
        for version in TLS12, TLS13:
            for group in None, "prime256v1":
                assert "s_server" in server.fetch(version, group).body


def test_the_manual_for_the_engine(www, engine, tmp_path):
    shell(examples("openssl.md", "The engine")[0], tmp_path, engine)
    assert_self_signed(tmp_path / "www.crt", www.public_key)
    verify(www.public_key, (tmp_path / "message.sig").read_bytes(), MESSAGE)
    assert_serves("The engine", www, tmp_path, engine)


def test_the_engine_takes_its_configuration_from_openssl_cnf(www, cluster, tmp_path):
    env = openssl_settings("The engine", cluster, tmp_path)
    verify(www.public_key, openssl(env, "dgst", *ENGINE, "-sign", "www", "message"), MESSAGE)
    read = ["pkey", "-engine", "nephele", "-inform", "engine", "-in", "www"]
    refusal(env, *read)
    public = openssl(env, *read, "-pubout")
    assert public.decode() == cluster.run("key", "public", "www").stdout


def test_the_manual_for_the_provider(www, provider, cluster, tmp_path):
    assert shell(examples("openssl.md", "The provider")[1], tmp_path, provider).stdout == ""
    assert x509.load_pem_x509_csr((tmp_path / "www.csr").read_bytes()).is_signature_valid
    assert_self_signed(tmp_path / "www.crt", www.public_key)
    verify(www.public_key, (tmp_path / "message.sig").read_bytes(), MESSAGE)
    assert MESSAGE == openssl({}, "cms", "-verify", "-binary", "-inform", "DER", "-in",
                              "message.p7s", "-content", "message", "-CAfile", "www.crt")
    assert (tmp_path / "www.pub").read_text() == cluster.run("key", "public", "www").stdout
    assert_serves("The provider", www, tmp_path, provider)


def test_the_manual_for_the_reference_file(www, provider, cluster, tmp_path):
    shell(examples("openssl.md", "The reference file")[0], tmp_path, provider | cluster.env)
    verify(www.public_key, (tmp_path / "message.sig").read_bytes(), MESSAGE)
    key_id = bytes.fromhex(cluster.json("key", "show", "www")["id"])
    assert body_of((tmp_path / "www.key").read_text()) == b"\x01" + key_id + b"www"


@pytest.mark.parametrize("names", [("default", "nephele"), ("nephele", "default")])
def test_providers_on_the_command_line(www, engine, names):
    flags = ["-provider", names[0], "-provider", names[1]]
    done = run("openssl", "dgst", *flags, "-sign", "nephele:www", "message", env=engine, text=False)
    verify(www.public_key, done.stdout, MESSAGE)
    assert done.stderr == b""


@pytest.mark.parametrize("curve", ["p256", "p384", "secp256k1"])
def test_every_curve_and_hash(cluster, engine, curve):
    name = f"team a/{curve}:2027"
    public_key = cluster.create_key(name, curve)
    for algorithm in hashes.SHA1(), hashes.SHA512():
        for way in WAYS.values():
            signature = openssl(engine, "dgst", f"-{algorithm.name}", *way(name), "message")
            verify(public_key, signature, MESSAGE, algorithm)


def test_a_bare_digest_is_signed_and_verified(www, provider, tmp_path):
    digest = bytes(range(32))
    (tmp_path / "digest").write_bytes(digest)
    common = ["pkeyutl", "-inkey", "nephele:www", "-in", "digest"]
    openssl(provider, *common, "-sign", "-out", "signature")
    verify_digest(www.public_key, (tmp_path / "signature").read_bytes(), digest)
    assert b"Success" in openssl(provider, *common, "-verify", "-pubin", "-sigfile", "signature")
    assert "hash gives 48" in refusal(provider, *common, "-sign", "-pkeyopt", "digest:sha384")


def test_the_uri_gives_the_stored_certificate(www, provider):
    assert openssl(provider, "x509", "-in", "nephele:www") == www.certificate.read_bytes()
    assert b"Total found: 2" in openssl(provider, "storeutl", "-noout", "nephele:www")
    signed = openssl(provider, "cms", "-sign", "-binary", "-nodetach", "-signer", "nephele:www",
                     "-in", "message")
    assert openssl({}, "cms", "-verify", "-CAfile", www.certificate, input=signed) == MESSAGE


def assert_other_keys_work(env, folder, *flags):
    openssl(env, "req", *flags, "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-noenc", "-subj", "/CN=localhost", "-keyout", "local.key", "-out", "local.crt")
    local = serialization.load_pem_private_key((folder / "local.key").read_bytes(), None)
    assert_self_signed(folder / "local.crt", local.public_key())
    signature = openssl(env, "dgst", *flags, "-sign", "local.key", "message")
    verify(local.public_key(), signature, MESSAGE)

    peer = ec.generate_private_key(ec.SECP256R1())
    (folder / "peer.pub").write_bytes(peer.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    secret = openssl(env, "pkeyutl", *flags, "-derive", "-inkey", "local.key",
                     "-peerkey", "peer.pub")
    assert secret == peer.exchange(ec.ECDH(), local.public_key())

    port = free_port()
    command = ["openssl", "s_server", *flags, "-accept", f"127.0.0.1:{port}", "-www",
               "-cert", "local.crt", "-key", "local.key"]
    with Server(folder, command, port, folder / "local.crt", env) as server:
        assert server.fetch(TLS13, "secp384r1").version == "TLSv1.3"
        openssl(env, "s_client", *flags, "-connect", f"127.0.0.1:{port}", "-groups", "P-256",
                "-CAfile", "local.crt", "-verify_return_error")


def test_the_provider_leaves_other_keys_alone(provider, tmp_path):
    assert_other_keys_work(provider, tmp_path)


def test_the_engine_leaves_other_keys_alone_as_the_default(cluster, tmp_path):
    env = openssl_settings("The engine", cluster, tmp_path,
                           lambda text: text + "default_algorithms = ALL\n")
    assert_other_keys_work(env, tmp_path, "-engine", "nephele")


def test_the_private_half_is_refused(www, provider):
    assert "exists nowhere" in refusal(provider, "pkey", "-in", www.reference)
    assert "exists nowhere" in refusal(provider, "ec", "-in", "nephele:www")


def body_of(reference):
    return base64.b64decode("".join(reference.splitlines()[1:-1]))


def reference_of(body):
    return f"-----BEGIN {LABEL}-----\n{base64.encodebytes(body).decode()}-----END {LABEL}-----\n"


def load_in_python(env, certificate, key):
    """Python reads keys with PEM_read_bio_PrivateKey, where the openssl command uses a store."""
    return run(sys.executable, "-c", "import ssl, sys; ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)"
               ".load_cert_chain(*sys.argv[1:])", certificate, key, env=env, check=False)


@pytest.mark.parametrize("layout", ["\ufeff{key}", "\n\nOur key:\n{key}\n\n", "{key}{certificate}",
                                    "\ufeff{certificate}{certificate}\ufeff{key}"])
def test_a_reference_file_as_people_save_it(www, cluster, tmp_path, layout):
    env = provider_settings(cluster, tmp_path)
    text = layout.format(key=www.reference.read_text(), certificate=www.certificate.read_text())
    (tmp_path / "saved").write_text(text, encoding="utf-8", newline="\r\n")
    verify(www.public_key, openssl(env, "dgst", "-sign", "saved", "message"), MESSAGE)
    assert load_in_python(env, www.certificate, "saved").stderr == ""


def test_certificates_beside_a_reference_need_no_cluster(www, tmp_path):
    (tmp_path / "both").write_text(www.reference.read_text() + www.certificate.read_text())
    shown = openssl(MODULES | {"NEPHELE_CONFIG": "absent.conf"}, "x509", "-provider", "nephele",
                    "-provider", "default", "-in", "both")
    assert shown == www.certificate.read_bytes()


@pytest.mark.parametrize("change, cause", [
    (lambda body: body[:1] + bytes(32) + body[33:], "now names another key"),
    (lambda body: b"\x02" + body[1:], "format 2"),
    (lambda body: body[:33], "damaged"),
    (lambda body: body + b"\0x", "damaged"),
    (lambda body: body + b"w" * 5000, "damaged"),
    (lambda body: body[:33] + b"absent", "absent"),
])
def test_a_wrong_reference_is_refused_with_its_cause(www, cluster, tmp_path, change, cause):
    env = provider_settings(cluster, tmp_path)
    (tmp_path / "wrong").write_text(reference_of(change(body_of(www.reference.read_text()))))
    lines = refusal(env, "dgst", "-sign", "wrong", "message").splitlines()
    assert [cause in line for line in lines if ":nephele:" in line] == [True]
    assert "SSLError" in load_in_python(env, www.certificate, "wrong").stderr


@pytest.mark.parametrize("way", WAYS)
def test_an_unknown_key_or_configuration_is_named(www, engine, way):
    assert ":nephele:" in (text := refusal(engine, "dgst", *WAYS[way]("absent"), "message"))
    assert any("not found" in line and "absent" in line for line in text.splitlines())
    lost = engine | {"NEPHELE_CONFIG": "100%s%n.conf"}
    assert "100%s%n.conf" in refusal(lost, "dgst", *WAYS[way]("www"), "message")


def test_a_cluster_that_is_down_is_named_within_the_timeout(make_cluster):
    cluster = make_cluster(nodes=3)
    cluster.create_key("www")
    set_setting(cluster.config, "timeout", "300ms")
    cluster.combiner().kill()
    for way in WAYS.values():
        started = time.monotonic()
        text = refusal(MODULES | cluster.env, "dgst", *way("www"), "message")
        assert time.monotonic() - started < 4.5, "the default time-out was used"
        assert "cluster unavailable" in text and cluster.combiner().address in text


def test_the_provider_alone_asks_for_the_default(www, engine):
    text = refusal(engine, "pkey", "-provider", "nephele", "-in", "nephele:www", "-pubout")
    assert "activate the default provider" in text


def test_each_module_exports_only_its_entry_points():
    def exported(path):
        return set(run("nm", "-D", "--defined-only", "--just-symbols", LIB / path).stdout.split())

    assert exported("engines-3/nephele.so") == {"bind_engine", "v_check"}
    assert exported("ossl-modules/nephele.so") == {"OSSL_provider_init"}


def test_the_c_interface(www, provider, cluster, tmp_path):
    run("cc", "-o", "host", ROOT / "tests/e2e/openssl_host.c", "-pthread", "-lcrypto")
    lines = run("./host", "www", www.reference, cluster.config, env=provider).stdout.split()
    assert len(lines) == 3 * (64 + 3)
    for line in lines:
        verify(www.public_key, bytes.fromhex(line), b"message")
