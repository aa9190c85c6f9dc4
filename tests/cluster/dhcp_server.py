"""Debian's dnsmasq as a DHCP server, for subnets that are behind a relay."""
import re

from harness.environment import unique_name
from harness.waiting import wait_until

RENEWAL_SECONDS = 3


class Dnsmasq:
    def __init__(self, lab, namespace, subnets, *options):
        """Each subnet is the first three bytes of a /24. It names no router, so clients are given the relay."""
        self._log = lab.folder / f"{unique_name('dnsmasq')}.log"
        self._log.touch()
        lab.background(namespace, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping",
                       f"--log-facility={self._log}", "--leasefile-ro",
                       f"--dhcp-option=option:T1,{RENEWAL_SECONDS}",
                       *(f"--dhcp-range={subnet}.100,{subnet}.199,255.255.255.0,1h" for subnet in subnets), *options)
        wait_until(lambda: "IP range" in self._log.read_text(), "dnsmasq listens")

    def acknowledgements(self, address):
        return len(re.findall(rf"DHCPACK\(\w+\) {re.escape(address)} ", self._log.read_text()))
