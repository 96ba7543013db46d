"""The client library and the PKCS#11 module under TSan."""

import os
import subprocess

import pytest

from support import BUILD, run

THREADS = BUILD / "threads"

# gcc 12's TSan cannot place its shadow memory where a kernel randomises more than 28 bits.
FIXED = ["setarch", "--addr-no-randomize"]

# TSan cannot see OpenSSL's atomic reference counts, so it judges no access that OpenSSL makes.
WATCHED = {"TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1"}


@pytest.fixture(scope="module")
def pair(make_module_cluster):
    made = make_module_cluster(combiners=2)
    made.create_key("web")
    made.create_key("wallet", "secp256k1")
    made.run("key", "create", "vault", "--use", "agree")
    return made


def test_every_call_at_once_through_restarts_and_a_new_document(pair):
    with subprocess.Popen([*FIXED, THREADS / "tests/programs/racers"], text=True,
                          env=os.environ | pair.env | WATCHED, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as racers:
        try:
            for event in (pair.combiner(1).restart, pair.combiner(2).restart,
                          lambda: pair.run("cluster", "change", "--remove-node", "4")):
                assert racers.stdout.readline()
                event()
            assert racers.stdout.readline()
            racers.communicate(timeout=120)
            assert racers.returncode == 0
        finally:
            racers.kill()


def test_64_threads_in_the_pkcs11_module(pair):
    done = run(*FIXED, THREADS / "tests/pkcs11-driver", THREADS / "lib/nephele-pkcs11.so",
               "threads", "web", env=pair.env | WATCHED, timeout=150)
    assert len(done.stdout.splitlines()) == 64 * 5
