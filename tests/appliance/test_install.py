"""The package and `meson install`, both from one clone, each installed where neither that nor the checkout is seen."""
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.environment import ROOT, require_root, run, unique_name
from harness.site import Site
from harness.waiting import PATIENCE, wait_until
from overlay import Overlay
from service_manager import NotifySocket, read_unit

BUILD_PATIENCE = 1200
PREFIXES = {"package": "/usr", "meson": "/usr/local"}
UNIT_FOLDERS = {"package": "/lib/systemd/system", "meson": "/usr/local/lib/systemd/system"}

PROGRAM = """#include <isthmus/gid_table.hpp>
#include <isthmus/icrc.hpp>
#include <iostream>
int main() {
    const std::array<std::uint8_t, 40> headers{0x45};
    isthmus::Icrc icrc{isthmus::NetworkType::roce_v2_ipv4, headers};
    icrc.add(icrc.trailer());
    const isthmus::GidKey key{.gid = isthmus::Gid::from_ipv4({192, 0, 2, 1})};
    std::cout << to_string(key.gid) << ' ' << icrc.verifies() << ' ' << !isthmus::GidTable{}.match(key) << '\\n';
}
"""


def as_owner(folder, *command, stdin=None):
    """Builds as the checkout's owner, whose ccache has seen the same commands in build/."""
    owner = ROOT.stat()
    home = next((user.pw_dir for user in pwd.getpwall() if user.pw_uid == owner.st_uid), str(folder))
    environment = os.environ | {"HOME": home, "CCACHE_SLOPPINESS": "locale", "CCACHE_BASEDIR": str(folder)}
    result = subprocess.run(command, cwd=folder, user=owner.st_uid, group=owner.st_gid, extra_groups=[], input=stdin,
                            env=environment, capture_output=True, timeout=BUILD_PATIENCE)
    assert result.returncode == 0, (result.stdout[-8000:] + result.stderr[-8000:]).decode()
    return result.stdout


@pytest.fixture(scope="module")
def clone():
    """With the changes that are not committed yet, in the files that git knows."""
    require_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, ROOT.stat().st_uid, -1)
        path = Path(folder, "isthmus")
        as_owner(folder, "git", "clone", ROOT, path)
        as_owner(path, "git", "apply", "--allow-empty", stdin=as_owner(ROOT, "git", "diff", "--binary", "HEAD"))
        yield path


@pytest.fixture(scope="module")
def package(clone):
    """The script fails if lintian has an error or a warning."""
    before = as_owner(clone, "git", "status", "--short")
    as_owner(clone, "scripts/package")
    assert as_owner(clone, "git", "status", "--short") == before
    [built] = clone.glob("build/*.deb")
    return built


@pytest.fixture(scope="module")
def staged(clone):
    """What `meson install` writes. The options follow debian/rules, so that the compiler runs only once."""
    options = ["-Dwerror=true"] if os.environ.get("CI") else []
    if "noopt" in os.environ.get("DEB_BUILD_OPTIONS", "").split():
        options += ["-Doptimization=0", "-Db_ndebug=false"]
    as_owner(clone, "meson", "setup", "build", "-Dtests=disabled", *options)
    as_owner(clone, "meson", "install", "-C", "build", "--destdir", clone.parent / "staged")
    return clone.parent / "staged"


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("dpkg-deb", "--extract", package, folder)
    return folder


def install(machine, package):
    shutil.copy(package, machine.path("/run/isthmus.deb"))
    machine.run("dpkg", "--no-triggers", "--install", "/run/isthmus.deb")


def remove_plugins_not_depended_on(machine):
    listing = machine.run("dpkg-query", "--show", "--showformat", "${Package} ${Depends}\n").stdout
    depends = {name: re.findall(r"(?:^|, )([\w.+-]+)", needs)
               for name, _, needs in (line.partition(" ") for line in listing.splitlines())}
    needed = ["isthmus"]
    for name in needed:
        needed += [other for other in depends[name] if other in depends and other not in needed]
    kept = {Path(path).name for path in machine.run("dpkg", "--listfiles", *needed).stdout.splitlines()}
    plugins = list(machine.path("/usr/lib").glob("*/dpdk/pmds-*/*"))
    assert {"librte_net_mlx5", "librte_net_virtio"} <= {path.name.partition(".")[0] for path in plugins
                                                        if path.name in kept}
    for path in plugins:
        if path.name not in kept:
            path.unlink()


@pytest.fixture(scope="module", params=PREFIXES)
def way(request):
    return request.param


@pytest.fixture(scope="module")
def machine(way, request, clone, tmp_path_factory):
    built = request.getfixturevalue("package" if way == "package" else "staged")
    with Overlay(tmp_path_factory.mktemp("overlay"), hidden=[ROOT, clone.parent]) as overlay:
        if way == "package":
            install(overlay, built)
            remove_plugins_not_depended_on(overlay)
        else:
            run("cp", "--recursive", built / "usr", f"{overlay.path('/')}/")
        yield overlay


class Service:
    """An instance of the template unit, run as far as that goes without systemd."""

    def __init__(self, site, machine, unit_folder, *changes):
        self.gateway = site.configure(*changes)
        self.machine = machine
        text = machine.path(f"{unit_folder}/isthmus@.service").read_text().replace("%i", self.gateway.name)
        self.unit = read_unit(text)
        machine.path("/run/unit").write_text(text)
        shutil.copy(Path(__file__).with_name("service_manager.py"), machine.path("/run"))
        self.config_path = machine.path(f"/etc/isthmus/{self.gateway.name}.yaml")
        self.config_path.parent.mkdir(exist_ok=True)
        shutil.copy(self.gateway.config_path, self.config_path)
        with site.namespace.entered():
            self.manager = site.lab.enter_context(NotifySocket("@" + unique_name("notify"), PATIENCE))

    def command(self, setting):
        return self.gateway.namespace.command(*self.machine.command(
            "env", f"NOTIFY_SOCKET={self.manager.address}", "WATCHDOG_USEC=400000",
            "/usr/bin/python3", "/run/service_manager.py", "/run/unit", *self.unit[setting]))

    def start(self):
        self.gateway.launch(self.command("ExecStart"))
        self.gateway.wait_until_up()
        assert self.manager.next() == "READY=1"
        return self


def test_service_forwards_within_the_limits_of_its_unit(lab, machine, way):
    site = Site(lab)
    site.namespace.connect("sniffed", site.namespace, "sniffer")
    devices = ["net_tap0,iface=tap", "net_vhost0,iface=/tmp/vhost", "net_memif0,role=server", "net_pcap0,iface=sniffed"]
    ports = {device.partition(",")[0]: {"type": "ethernet", "device": device} for device in devices}
    site.namespace.ip("link set lo up")
    extras = "{metrics: {}, vrfs: {default: {kernel-table: 100}}, interfaces: {eth0: {host-interface: gw-eth0}}}"
    service = Service(site, machine, UNIT_FOLDERS[way], {"ports": ports}, extras).start()
    gateway = service.gateway

    process = Path(f"/proc/{gateway.process.pid}")
    assert (process / "exe").readlink().match(f"*{PREFIXES[way]}/bin/isthmus")
    assert re.search(r"CapEff:\t0*7000\n.*Seccomp:\t2", (process / "status").read_text(), re.DOTALL)
    for version in 4, 6:
        site.host.reach(site.node, version)
        site.node.reach(site.host, version)
    wait_until(lambda: service.manager.next() == "WATCHDOG=1", "the watchdog is fed")
    site.namespace.ip("route add 198.18.7.0/24 via 198.51.100.2 dev gw-eth0 table 100")
    wait_until(lambda: gateway.show("routes", to="198.18.7.0/24"), "the kernel's route is learned")
    with site.namespace.socket() as scraper:
        scraper.connect(("127.0.0.1", 9478))
        scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b" 200 " in scraper.recv(64)
    assert (gateway.dpdk_folder / "dpdk_telemetry.v2").is_socket()
    capture = lab.background(site.namespace, *machine.command(
        "isthmus", "capture", "--instance", gateway.name, "--port", "lan", "-c", 1, "-w", "/run/lan.pcapng"))
    wait_until(lambda: site.host.ping() and capture.poll() is not None, "a packet is captured")
    assert capture.returncode == 0
    gateway.edit("interfaces: {added: {port: lan, vlan: 5, host-interface: gw-added}}")
    shutil.copy(gateway.config_path, service.config_path)
    service.manager.forget()
    assert run(*service.command("ExecReload")).stdout == "add interface added\n"
    assert service.manager.next_news().startswith("RELOADING=1\n") and service.manager.next_news() == "READY=1"
    assert "added" in machine.run("isthmus", "show", "interfaces", "--instance", gateway.name).stdout
    gateway.stop()


def test_systemd_finds_the_units_sound_and_well_confined(machine, way):
    for unit in "isthmus.service", "isthmus@gw1.service":
        verified = machine.run("systemd-analyze", "verify", unit)
        assert "isthmus" not in verified.stdout + verified.stderr
    machine.run("systemd-analyze", "security", "--offline=true", "--threshold=30",
                f"{UNIT_FOLDERS[way]}/isthmus.service")


def test_program_builds_against_the_library(machine):
    machine.path("/run/program.cpp").write_text(PROGRAM)
    built = machine.run("sh", "-ec", "cd /run; g++ program.cpp $(pkg-config --cflags --libs isthmus); ./a.out")
    assert built.stdout == "::ffff:192.0.2.1 1 1\n"


def test_manual_has_every_command_option_and_key(machine):
    def page(*name):
        shown = machine.run("env", "MANWIDTH=80", "LC_ALL=C.UTF-8", "man", "--warnings", *name)
        assert not shown.stderr
        return shown.stdout

    sections = dict(re.findall(r"^   isthmus (\w+)(.*?)(?=^ {0,3}\w)", page("8", "isthmus"), re.MULTILINE | re.DOTALL))
    commands = re.findall(r"^  (\w+)", machine.run("isthmus", "--help").stdout, re.MULTILINE)
    assert list(sections) == commands and "run" in commands
    for command in commands:
        words = re.findall(r"[\w-]+", machine.run("isthmus", command, "--help").stdout.replace("-h,--help", ""))
        options = {word for word in words if re.match(r"--?[a-zA-Z]", word)}
        assert options <= set(re.findall(r"[\w-]+", sections[command]))
    terms = re.findall(r"^\| `([\w.-]+)`", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert set(terms) <= set(re.findall(r"^ {7}([\w.-]+)", page("5", "isthmus.yaml"), re.MULTILINE)) and "pkey" in terms


def test_both_ways_install_the_same_files(unpacked, staged):
    def files(folder):
        return {re.sub(r"^usr/(local/)?|\.gz$", "", str(path.relative_to(folder)))
                for path in folder.rglob("*") if path.is_file()}

    only_debians = {"etc/needrestart/conf.d/isthmus.conf", "share/doc/isthmus/changelog", "share/doc/isthmus/copyright"}
    assert files(unpacked) == files(staged) | only_debians
    assert {"share/bash-completion/completions/isthmus", "share/doc/isthmus/examples/roce-gateway.yaml",
            "share/isthmus/isthmus.schema.json", "share/isthmus/prometheus/alerts.yaml"} <= files(staged)


def test_package_has_the_machine_code_and_the_version_of_a_plain_build(package, unpacked, staged, tmp_path):
    for name, program in ("packaged", unpacked / "usr/bin/isthmus"), ("plain", staged / "usr/local/bin/isthmus"):
        run("objcopy", "--output-target=binary", "--only-section=.text", program, tmp_path / name)
    run("cmp", tmp_path / "packaged", tmp_path / "plain")
    assert run(program, "--version").stdout == "isthmus " + run("dpkg-deb", "--field", package, "Version").stdout


def test_only_removing_the_package_disturbs_a_gateway(lab, package, tmp_path_factory):
    def orders():
        return [line for line in machine.path("/run/orders").read_text().splitlines()
                if re.search("start|stop|enable|kill| reload", line)]

    # It looks like a machine that systemd runs.
    machine = lab.enter_context(Overlay(tmp_path_factory.mktemp("overlay"), hidden=[]))
    machine.path("/run/systemd/system").mkdir(parents=True)
    machine.run("sh", "-ec", 'rm -f /usr/sbin/policy-rc.d; cat >"$(command -v systemctl)"',
                stdin='#!/bin/sh\necho "$*" >>/run/orders\n')
    install(machine, package)
    assert orders() == [] and not list(machine.path("/etc/systemd").rglob("isthmus*"))

    site = Site(lab)
    service = Service(site, machine, UNIT_FOLDERS["package"]).start()
    install(machine, package)
    assert orders() == []
    site.host.reach(site.node)

    machine.run("dpkg", "--no-triggers", "--purge", "isthmus")
    [order] = orders()
    assert order.endswith("stop isthmus.service isthmus@*.service") and service.config_path.exists()


def test_build_dependencies_are_those_that_the_scripts_install():
    declared = re.findall(r"^ (\S+-dev)\b", (ROOT / "debian/control").read_text().partition("\n\n")[0], re.MULTILINE)
    installed = run(ROOT / "scripts/install-packages", "--list", "build").stdout.split()
    assert sorted(declared) == sorted(name for name in installed if name.endswith("-dev"))
