# shellcheck shell=bash
# The demo of two gateways on RoCEv2. Sourced by scripts/demo.

declare -g work prefix  # from nodes.sh

topology() {
    cat <<END
  host A ----------- gateway A =========== switch =========== gateway B ----------- host B
          Ethernet                     IPoIB on RoCEv2                    Ethernet
        198.18.1.0/24                  203.0.113.0/24                   198.18.2.0/24
       2001:db8:a::/64                 2001:db8:f::/64                 2001:db8:b::/64
END
}

# These agree with the configurations. In each LAN the gateway is 1 and the host is 2.
declare -grA lan_ipv4=([a]=198.18.1. [b]=198.18.2.) lan_ipv6=([a]=2001:db8:a:: [b]=2001:db8:b::)
declare -grA gateway_a=([4]=${lan_ipv4[a]}1 [6]=${lan_ipv6[a]}1) gateway_b=([4]=203.0.113.2 [6]=2001:db8:f::2)
declare -grA host_b=([4]=${lan_ipv4[b]}2 [6]=${lan_ipv6[b]}2)
readonly fabric_mtu=2200

on_client() {
    on host-a "$@"
}

## The network

# A cable would do, but what af_packet sends bypasses a capture on its own device. A switch sees both directions.
add_switch() {
    add_node switch
    on switch ip link add fabric type bridge mcast_snooping 0
    bring_up switch fabric
}

add_side() {
    local side=$1 host=host-$1 gateway=gateway-$1
    add_node "$host"
    add_node "$gateway"

    on "$gateway" ip link add roce0 mtu $fabric_mtu type veth \
        peer name "port-$side" mtu $fabric_mtu netns "$prefix-switch"
    on switch ip link set "port-$side" master fabric
    bring_up switch "port-$side"
    bring_up "$gateway" roce0

    add_lan "$gateway" "$host" "${lan_ipv4[$side]}" "${lan_ipv6[$side]}"
}

allowed_cpus() {
    local range ranges
    IFS=, read -r -a ranges < <(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    for range in "${ranges[@]}"; do
        seq "${range%-*}" "${range#*-}"
    done
}

# A gateway takes the first CPUs of its affinity mask, so each is given half of ours. A lone CPU is shared.
cpus_for() {
    local cpus half IFS=,
    mapfile -t cpus < <(allowed_cpus)
    half=$((${#cpus[@]} / 2))
    case $1 in
        a) echo "${cpus[*]:0:half > 0 ? half : 1}" ;;
        b) echo "${cpus[*]:half}" ;;
    esac
}

## The capture

start_capture() {
    start tcpdump switch tcpdump -i port-a -Z root --immediate-mode -U -s $((fabric_mtu + 14)) -w "$work/fabric.pcap"
    await tcpdump listening
}

has_captured() {
    [[ $(dissect "$1") ]]
}

stop_capture() {
    eventually has_captured 'tcp.flags.fin == 1' || die "the capture lacks the end of the TCP connection"
    stop tcpdump || die "tcpdump failed"
}

## The demo

# run_demo CAPTURE
run_demo() {
    local side version
    add_switch
    add_side a
    add_side b
    start_capture
    for side in a b; do
        start_gateway gateway-$side demo-$side.yaml taskset -c "$(cpus_for $side)"
    done

    for version in 4 6; do
        heading "From host A to host B over IPv$version"
        check_ping "${host_b[$version]}"
        check_traceroute "${gateway_a[$version]}" "${gateway_b[$version]}" "${host_b[$version]}"
    done
    heading "TCP: a little for the capture, then at full speed"
    run_iperf host-b "${host_b[4]}" -n 16K -l 4K
    stop_capture
    keep_capture "$1"
    for version in 4 6; do
        check_throughput host-b "${host_b[$version]}" -t 2
    done

    show_tables gateway-a ports interfaces gids routes neighbors multicast drops
    show_tables gateway-b gids routes neighbors drops  # the rest mirrors A's
    check_capture
    report_footprint gateway-a gateway-b
    stop_gateway gateway-a
    stop_gateway gateway-b
}
