"""nginx and HAProxy serve TLS with a key that exists nowhere."""

import os
import re
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from recipes import MODULES, ORDERS, Site, examples, provider_settings, shell
from servers import TLS12, TLS13, Haproxy, Nginx
from support import free_port, set_setting, wait_until

WAYS = ["engine", *ORDERS]


@pytest.fixture(scope="module")
def manual(cluster, tmp_path_factory):
    """The folder in which the manual has made www.crt and www.key."""
    folder = tmp_path_factory.mktemp("manual")
    shell(examples("nginx.md", "A key and a certificate")[0], folder, cluster.env)
    return folder


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    return Site(cluster, tmp_path_factory.mktemp("site"), "site")


def settings(way, cluster, folder):
    return MODULES | cluster.env if way == "engine" else provider_settings(cluster, folder, way)


def nginx_for(way, cluster, site, folder, **options):
    key = f"engine:nephele:{site.name}" if way == "engine" else site.reference
    return Nginx(folder, site.certificate, key, settings(way, cluster, folder), **options)


def assert_serves(server, **options):
    for group in None, "prime256v1":
        assert server.fetch(TLS12, group, **options).version == "TLSv1.2"
        assert server.fetch(TLS13, group, **options).version == "TLSv1.3"


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def status(pid, field):
    return int(re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


@pytest.mark.parametrize("way", WAYS)
def test_the_manual_for_nginx(cluster, manual, tmp_path, way):
    heading = "nginx with the " + ("engine" if way == "engine" else "provider")
    port = free_port()
    server, = examples("nginx.md", heading, {"/etc/nginx": manual, "443": f"127.0.0.1:{port}"})
    nginx = Nginx(tmp_path, manual / "www.crt", None, settings(way, cluster, tmp_path),
                  tls="ssl_reject_handshake on;", http=server.replace("}", "return 200 $pid; }"))
    nginx.port = port
    with nginx:
        assert_serves(nginx, host="example.com")
        worker = int(nginx.fetch(host="example.com").body)
        assert worker in nginx.workers() and status(worker, "Uid") != 0
        assert not re.search(r"\[(alert|crit|error)\]", nginx.log())


@pytest.mark.parametrize("order", ORDERS)
def test_the_manual_for_haproxy(cluster, manual, tmp_path, order):
    port = free_port()
    script, frontend = examples("nginx.md", "HAProxy",
                                {"/etc/haproxy": tmp_path, ":443": f"127.0.0.1:{port}"})
    shell(script, manual, {})
    env = provider_settings(cluster, tmp_path, order)
    with Haproxy(tmp_path, manual / "www.crt", frontend, port, env) as haproxy:
        assert_serves(haproxy, host="example.com")
        with ThreadPoolExecutor(8) as pool:
            pages = pool.map(lambda _: haproxy.fetch(host="example.com").body, range(32))
            assert list(pages) == ["hello"] * 32


@pytest.mark.parametrize("way", WAYS[:2])
def test_reloads_leak_nothing(cluster, site, tmp_path, way):
    with nginx_for(way, cluster, site, tmp_path) as nginx:
        master = nginx.process.pid
        for _ in range(3):
            nginx.reload()
        memory, files = status(master, "VmData"), descriptors(master)
        for _ in range(8):
            nginx.reload()
            assert int(nginx.fetch().body) in nginx.workers()
        assert_serves(nginx)
        wait_until(lambda: descriptors(master) <= files, "the master to close its files", 5)
        assert status(master, "VmData") - memory < 400  # KiB


def test_many_keys_share_one_connection(cluster, site, tmp_path):
    def master_files(count):
        port = free_port()
        server = (f"server {{ listen 127.0.0.1:{port} ssl; server_name name%d;"
                  f" ssl_certificate {site.certificate};"
                  " ssl_certificate_key engine:nephele:site; }")
        more = "\n".join(server % number for number in range(count))
        with nginx_for("engine", cluster, site, tmp_path, http=more) as nginx:
            nginx.fetch()
            return descriptors(nginx.process.pid)

    assert master_files(20) == master_files(1)


def test_ssl_engine_and_p384(cluster, tmp_path):
    site = Site(cluster, tmp_path, "p384", "p384")
    with nginx_for("engine", cluster, site, tmp_path, main="ssl_engine nephele;") as nginx:
        assert nginx.fetch(TLS12).version == "TLSv1.2"
        nginx.reload()
        assert nginx.fetch(TLS13, "prime256v1").version == "TLSv1.3"


@pytest.mark.parametrize("way", WAYS[:2])
def test_nginx_rides_out_faults(make_cluster, tmp_path, way):
    cluster = make_cluster()
    site = Site(cluster, tmp_path, "site")
    with nginx_for(way, cluster, site, tmp_path) as nginx:
        assert_serves(nginx)
        cluster.node(1).hang()
        assert_serves(nginx)
        nginx.reload()
        assert_serves(nginx)

        cluster.node(1).resume()
        cluster.wait_until_current()
        cluster.node(2).kill()
        assert_serves(nginx)
        cluster.combiner().restart()
        assert_serves(nginx)
        nginx.reload()
        assert_serves(nginx)
        assert not re.search(r"\[(emerg|alert|crit|error)\]", nginx.log())


@pytest.mark.parametrize("way", WAYS[:2])
def test_an_outage_is_logged_and_outlived(make_cluster, tmp_path, way):
    def served():
        try:
            return nginx.fetch()
        except ssl.SSLError:
            return None

    cluster = make_cluster(nodes=3)
    site = Site(cluster, tmp_path, "site")
    with nginx_for(way, cluster, site, tmp_path) as nginx:
        set_setting(cluster.config, "timeout", "900ms")
        nginx.reload()
        workers = nginx.workers()
        cluster.node(3).kill()
        assert not served()
        nginx.wait_until(lambda: re.search(r"nephele::cluster unavailable.*nodes", nginx.log()))

        cluster.combiner().kill()
        nginx.process.send_signal(signal.SIGHUP)
        nginx.wait_until(lambda: re.search(r"\[emerg\].*cluster unavailable", nginx.log()))
        cluster.up()
        assert int(wait_until(served, "nginx to recover").body) in workers


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_reload_reads_the_configuration_again(cluster, site, tmp_path, way):
    good = cluster.config.read_text()
    with nginx_for(way, cluster, site, tmp_path) as nginx:
        try:
            set_setting(cluster.config, "timeout", "soon")
            nginx.process.send_signal(signal.SIGHUP)
            nginx.wait_until(lambda: re.search(r"bad configuration.*soon", nginx.log()))
            assert_serves(nginx)
        finally:
            cluster.config.write_text(good)
        nginx.reload()
        assert_serves(nginx)


@pytest.mark.parametrize("way", WAYS)
def test_a_certificate_for_another_key_is_refused(cluster, site, manual, tmp_path, way):
    key = "engine:nephele:site" if way == "engine" else site.reference
    done = Nginx(tmp_path, manual / "www.crt", key, settings(way, cluster, tmp_path)).check()
    assert done.returncode == 1 and "key values mismatch" in done.stderr
