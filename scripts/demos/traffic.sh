# shellcheck shell=bash
# Traffic from a demo's client to a server, shown and checked. Sourced by scripts/demo.
# The demo defines `on_client COMMAND...`.

# from_client COMMAND...: shows the command, and leaves what it printed in $output.
from_client() {
    echo "\$ $*"
    output=$(on_client "$@" 2>&1) || { indent <<<"$output"; die "$1 failed"; }
}

# check_ping ADDRESS
check_ping() {
    from_client ping -n -c 3 -i 0.2 -W 5 "$1"
    grep -E 'bytes from|transmitted' <<<"$output" | indent
    [[ $output == *'3 packets transmitted, 3 received, 0% packet loss'* && $output != *'wrong data'* ]] ||
        die "ping to $1 did not get exactly its three replies"
}

# check_traceroute HOP...: the last is the destination.
check_traceroute() {
    local hops
    from_client traceroute -n -q 1 -N 1 -m 4 "${*: -1}"
    sed 1d <<<"$output" | indent
    hops=$(awk 'NR > 1 { print $2 }' <<<"$output" | paste -s -d ' ')
    [[ $hops == "$*" ]] || die "traceroute found the hops $hops, not $*"
}

# run_iperf SERVER_NODE ADDRESS OPTION...
run_iperf() {
    start iperf3-server "$1" iperf3 --server --one-off --forceflush
    await iperf3-server listening
    from_client iperf3 -c "${@:2}"
    reap iperf3-server || die "the iperf3 server failed"
}

# check_throughput SERVER_NODE ADDRESS OPTION...
# A connection that stalls after its first window, as on a wrong MTU, still ends well for iperf3.
check_throughput() {
    run_iperf "$@"
    grep -E '(sender|receiver)$' <<<"$output" | indent
    grep -qE ' [MG]Bytes .*receiver$' <<<"$output" || die "TCP with $2 carried less than a megabyte"
}
