# shellcheck shell=bash
# A demo's network namespaces and processes, and their removal. Sourced by scripts/demo.

patience=30   # seconds; only a failure takes this long
work=''       # the temporary folder
prefix=''     # makes the names of namespaces and instances unique
namespaces=()
declare -A pid_of=()

## Nodes

add_node() {
    namespaces+=("$prefix-$1")
    ip netns add "$prefix-$1" || die "cannot create a network namespace; a container must be privileged for that"
    ip -n "$prefix-$1" link set lo up
}

# on NODE COMMAND...
on() {
    timeout --foreground "$patience" ip netns exec "$prefix-$1" "${@:2}"
}

# bring_up NODE DEVICE: with no link-local address, so that the kernel itself sends nothing there.
bring_up() {
    on "$1" ip link set "$2" addrgenmode none
    on "$1" ip link set "$2" up
}

# add_lan GATEWAY HOST IPV4_STEM IPV6_STEM: the gateway is to be 1, on lan0, and the host is 2.
add_lan() {
    local gateway=$1 host=$2
    on "$gateway" ip link add lan0 type veth peer name eth0 netns "$prefix-$host"
    bring_up "$gateway" lan0
    on "$host" ethtool -K eth0 tx off >/dev/null  # a veth leaves checksums to hardware that is not there
    on "$host" ip link set eth0 up
    on "$host" ip address add "${3}2/24" dev eth0
    on "$host" ip address add "${4}2/64" dev eth0 nodad
    on "$host" ip route add default via "${3}1"
    on "$host" ip route add default via "${4}1"
}

## Processes

# launch NAME COMMAND...: in the background, with its output in NAME.log.
launch() {
    : >"$work/$1.log"
    "${@:2}" &>>"$work/$1.log" &
    pid_of[$1]=$!
}

# start NAME NODE COMMAND...
start() {
    launch "$1" ip netns exec "$prefix-$2" "${@:3}"
}

is_running() {
    [[ -e /proc/${pid_of[$1]} ]]
}

has_ended() {
    ! is_running "$1"
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + patience))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.02
    done
}

has_logged() {
    is_running "$1" || die "$1 ended early"
    grep -q "$2" "$work/$1.log"
}

# await NAME TEXT
await() {
    eventually has_logged "$@" || die "$1 did not say '$2' within $patience s"
}

# reap NAME: fails unless the process ends well, and soon.
reap() {
    local pid=${pid_of[$1]} status=0
    eventually has_ended "$1" || kill -KILL "$pid"
    wait "$pid" || status=$?
    unset "pid_of[$1]"
    return "$status"
}

stop() {
    kill "${pid_of[$1]}" 2>/dev/null || true
    reap "$1"
}

## The beginning and the end

clean_up() {
    local status=$? name log
    trap '' INT TERM HUP PIPE
    set +e
    for name in "${!pid_of[@]}"; do
        stop "$name"
    done
    for name in "${namespaces[@]}"; do
        [[ ! -e /run/netns/$name ]] || ip netns delete "$name" || status=1
    done
    if ((status > 0 && status < 128)); then
        for log in "$work"/*.log; do
            [[ ! -s $log ]] || printf '\n-- %s\n%s\n' "${log##*/}" "$(<"$log")" >&2
        done
        complain "FAILED"
    fi
    # A gateway removes its own files, unless it was killed.
    rm -rf "$work" /run/isthmus/"$prefix"-*.{lock,sock} /run/dpdk/"$prefix"-*
    exit "$status"
}

prepare_work() {
    work=$(mktemp -d -t isthmus-demo-XXXXXX)
    prefix=${work##*/}
    trap clean_up EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 141' PIPE
    trap 'exit 143' TERM
}
