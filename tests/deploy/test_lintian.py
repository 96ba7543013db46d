"""Debian's own checker, on every package that `make deb` built."""

from support import BUILD, run


def test_lintian_finds_no_error():
    packages = list(BUILD.glob("nephele*.deb"))
    done = run("lintian", "--allow-root", "--fail-on", "error", *packages, check=False, timeout=600)
    assert packages and done.returncode == 0, done.stdout
