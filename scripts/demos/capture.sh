# shellcheck shell=bash
# Checking and keeping the capture that a demo makes in fabric.pcap. Sourced by scripts/demo.

declare work  # from nodes.sh

# dissect FILTER: the matching frames that Wireshark, with its default settings, takes for InfiniBand.
dissect() {
    WIRESHARK_CONFIG_DIR=$work tshark -n -r "$work/fabric.pcap" -Y "infiniband && ($1)" 2>"$work/tshark.log"
}

# keep_capture FILE: it belongs to the user, also under sudo.
keep_capture() {
    install -m 644 -o "${SUDO_UID:-0}" -g "${SUDO_GID:-0}" "$work/fabric.pcap" "$1"
}

# check_capture [KIND...]: the kinds are patterns for what tshark must find besides ARP, ND, ping and TCP.
check_capture() {
    local decoded frames kind
    heading "The capture"
    echo "\$ isthmus decode"
    decoded=$("$ISTHMUS" decode "$work/fabric.pcap") || die "isthmus decode rejects the capture: ${decoded##*$'\n'}"
    sed -n '1,3p; 4s/.*/  .../p; $p' <<<"$decoded" | indent
    grep -qE ' ([0-9]+) transport packets.* ICRC \1 ok(; VCRC \1 ok)?$' <<<"$decoded" ||
        die "isthmus decode left packets unverified"

    echo "\$ tshark"
    frames=$(dissect 'infiniband.mad || arp || icmp || icmpv6 || tcp.flags.syn == 1') ||
        die "tshark cannot read the capture"
    for kind in "$@" 'ARP .* Who has' 'ARP .* is at' 'Neighbor Solicitation' 'Neighbor Advertisement' \
        {ICMP,ICMPv6}' .*(ping) '{request,reply} 'TCP .*\[SYN\]' 'TCP .*\[SYN, ACK\]'; do
        grep -m 1 "$kind" <<<"$frames" | sed -E 's/ +(id|Seq)=.*//' | indent ||
            die "tshark finds no '$kind' inside InfiniBand"
    done
}
