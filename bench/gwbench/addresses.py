"""The addresses that the traffic and the programs agree on. Traffic goes from the near LAN to the far one."""

# The first three bytes of each /24. l3fwd's built-in routes send 198.18.N.0/24 to port N.
NEAR_LAN = "198.18.0"
FAR_LAN = "198.18.1"
TUNNEL = "198.19.0"
UNDERLAY = "192.0.2"

GATEWAY = 1  # its host number on each of them
HOSTS = range(2, 252)
SENDER = HOSTS[0]

GATEWAY_QPN = 0x100
PEER_QPN = 0x200
QKEY = 0x0B1B
VNI = 1

_NETWORKS = (NEAR_LAN, FAR_LAN, UNDERLAY)


def mac(network: str, host: int) -> str:
    return f"02:00:00:00:{_NETWORKS.index(network):02x}:{host:02x}"


def ipoib_address(qpn: int, host: int) -> str:
    """Flags, QPN, and the GID that an underlay address maps to."""
    gid = bytes(10) + b"\xff\xff" + bytes(map(int, UNDERLAY.split("."))) + bytes([host])
    return (qpn.to_bytes(4, "big") + gid).hex(":")
