# shellcheck shell=bash
# The demo of a gateway on the InfiniBand lab, with a stock Linux host. Sourced by scripts/demo.

declare -g root work prefix output  # from common.sh, nodes.sh and traffic.sh

topology() {
    cat <<END
                                          OpenSM
                                            |
  host ----------- gateway ============== switch ============== guest: Linux with ib_ipoib, in QEMU
        Ethernet                   IPoIB on InfiniBand
      198.18.1.0/24                   203.0.113.0/24
     2001:db8:a::/64                 2001:db8:f::/64
END
}

# These agree with the configuration. On each link the gateway is 1 and the other node is 2.
declare -grA lan=([4]=198.18.1. [6]=2001:db8:a::) ipoib=([4]=203.0.113. [6]=2001:db8:f::)
readonly broadcast_group=ff12:401b:ffff::ffff:ffff
# The gateway must be in these: broadcast, IPv6's all-nodes and all-routers, and its address's solicited-node group.
readonly gateway_groups=("$broadcast_group" ff12:601b:ffff::{1,2,1:ff00:1})
readonly guest_port=/sys/class/infiniband/iblab0/ports/1
readonly new_guest_lid=100
patience=120  # the guest's CPU is emulated

control() {
    timeout --foreground $patience "$root/lab/control" "$work/lab" "$@"
}

on_client() {
    control exec guest "$@"
}

## The fabric and the guest

start_lab() {
    local began=$SECONDS
    echo "\$ lab/run --host gateway=NAMESPACE:ib0wire --guest guest"
    launch lab "$root/lab/run" --host "gateway=$prefix-gateway:ib0wire" --guest guest --folder "$work/lab" \
        --capture "$work/fabric.pcap"
    await lab 'fabric ready'
    sed -nE "s/^fabric ready[^:]*: ([^;]*).*/OpenSM and the guest were up in $((SECONDS - began)) s: \1./p" \
        "$work/lab.log"
}

guest_has_joined() {
    [[ $(on_client cat /sys/class/net/ib0/carrier) == 1 ]]
}

gateway_has_joined() {
    local interfaces
    interfaces=$(ask gateway show interfaces --json) || die "the gateway did not show its interfaces"
    [[ $interfaces != *'"state":"down"'* ]]
}

configure_guest() {
    from_client ip address add "${ipoib[4]}2/24" dev ib0
    from_client ip address add "${ipoib[6]}2/64" dev ib0 nodad
    from_client ip link set ib0 up
    eventually guest_has_joined || die "the guest did not join the broadcast group"
    from_client ip route add default via "${ipoib[4]}1"
    from_client ip route add default via "${ipoib[6]}1"
    from_client uname -sr
    indent <<<"$output"
    from_client ip address show ib0
    grep -v _lft <<<"$output" | indent
}

# The adapter's counters of packets that hardware would refuse, if they are above zero.
guest_faults() {
    on_client sh -c "cd $guest_port/hw_counters && grep '' *_bad_*" | sed '/:0$/d'
}

check_no_faults() {
    local faults
    faults=$(guest_faults) || die "cannot read the counters of the guest's adapter"
    [[ -z $faults ]] || die "the guest's adapter refused packets: $faults"
    echo "The guest's adapter checks lengths, CRCs, addresses and keys. It has refused no packet."
}

## The subnet administrator

# is_member HOST MGID
is_member() {
    [[ $'\n'$(control members "$2") == *$'\n'"$1 full"* ]]
}

# Traffic proves no membership, because a switch may forward by an old table.
check_memberships() {
    local group
    echo "\$ lab/control members MGID    # asks saquery"
    for group in "${gateway_groups[@]}"; do
        eventually is_member gateway "$group" || die "the subnet administrator lacks the gateway in $group"
        printf '    %-28s %s\n' "$group" "$(control members "$group" | paste -s -d , | sed 's/,/, /g')"
    done
}

# query KIND [TARGET]
query() {
    ask gateway query "$@" --port fabric
}

# field NAME: from the answer to a query, on standard input.
field() {
    awk -v name="$1" '$1 == name { print $2 }'
}

check_path_to_guest() {
    local gid lid
    gid=$(on_client cat $guest_port/gids/0)
    lid=$(on_client cat $guest_port/lid)
    show_answer gateway query path "$gid" --port fabric
    [[ $(query path "$gid" | field lid) == $((lid)) ]] || die "the path does not lead to the guest's LID, $((lid))"
}

show_queries() {
    local gid
    heading "What the gateway's port and the subnet administrator say"
    show_answer gateway query port --port fabric
    show_answer gateway query group --port fabric
    check_path_to_guest
    gid=$(query port | field gid)
    echo "\$ saquery --smkey 1 --mgid $broadcast_group --gid $gid MCMR"
    control saquery --smkey 1 --mgid $broadcast_group --gid "$gid" MCMR | expand -t 2 | indent || die "saquery failed"
    check_memberships
}

## Failover

is_answered() {
    on_client ping -n -c 1 -W 1 "$1" &>/dev/null
}

check_failover() {
    local old_manager version began
    heading "OpenSM is killed. Another takes over, knows no memberships, and gives the guest a new LID"
    old_manager=$(query port | field manager_lid)
    echo "\$ lab/control fail-over guest=$new_guest_lid"
    control fail-over guest=$new_guest_lid | indent || die "the failover failed"
    began=$(milliseconds)
    for version in 4 6; do
        eventually is_answered "${lan[$version]}2" || die "ping over IPv$version does not work again"
    done
    echo "Ping worked again over IPv4 and IPv6 within $(($(milliseconds) - began)) ms."
    [[ $(query port | field manager_lid) != "$old_manager" ]] || die "the gateway has not noticed the new manager"
    eventually is_member guest $broadcast_group || die "the guest did not join the broadcast group again"
    check_memberships
    show_answer gateway show neighbors
    for version in 4 6; do
        check_ping "${lan[$version]}2"
    done
}

## The demo

# run_demo CAPTURE
run_demo() {
    local version
    add_node host
    add_node gateway
    add_lan gateway host "${lan[4]}" "${lan[6]}"
    start_lab
    # The guest goes first: until it has joined it has no Q_Key, and would count the gateway's broadcasts as faults.
    configure_guest
    start_gateway gateway demo-infiniband.yaml
    eventually gateway_has_joined || die "the gateway did not join the broadcast group"

    for version in 4 6; do
        heading "From the guest to the host over IPv$version"
        check_ping "${lan[$version]}2"
        check_traceroute "${ipoib[$version]}1" "${lan[$version]}2"
        # By size and not by time, since all of it goes into the capture. The size exceeds any send buffer.
        check_throughput host "${lan[$version]}2" -n 6M
        check_throughput host "${lan[$version]}2" -n 6M --reverse
    done
    check_no_faults

    show_tables gateway ports interfaces routes neighbors multicast drops
    show_queries
    check_failover
    report_footprint gateway
    stop_gateway gateway
    stop lab || die "the lab ended with status $?"
    keep_capture "$1"
    check_capture 'SubnAdm'{Set,GetResp}'(MCMemberRecord)' 'SubnAdm'{Get,GetResp}'(PathRecord)'
}
