# shellcheck shell=bash
# Starting a demo's gateways, and looking into them. A gateway has the name of its node. Sourced by scripts/demo.

declare root work prefix  # from common.sh and nodes.sh
declare -A pid_of

# title GATEWAY: "Gateway A" for gateway-a.
title() {
    local words
    IFS=- read -r -a words <<<"$1"
    echo "${words[*]^}"
}

milliseconds() {
    echo $((${EPOCHREALTIME/./} / 1000))
}

# start_gateway GATEWAY CONFIGURATION [WRAPPER...]
start_gateway() {
    local gateway=$1 began
    sed "s/^name:.*/name: $prefix-$gateway/" "$root/configs/$2" >"$work/$gateway.yaml"
    began=$(milliseconds)
    start "$gateway" "$gateway" "${@:3}" "$ISTHMUS" run -c "$work/$gateway.yaml"
    await "$gateway" 'is ready'
    echo "$(title "$gateway") was ready in $(($(milliseconds) - began)) ms."
}

stop_gateway() {
    stop "$1" || die "$1 ended with status $?"
}

# ask GATEWAY ARGUMENT...
ask() {
    on "$1" "$ISTHMUS" "${@:2}" --instance "$prefix-$1"
}

# show_answer GATEWAY ARGUMENT...
show_answer() {
    echo "\$ isthmus ${*:2}"
    ask "$@" | indent || die "$1 did not answer '${*:2}'"
}

# show_tables GATEWAY TOPIC...
show_tables() {
    local topic
    heading "$(title "$1")'s tables"
    for topic in "${@:2}"; do
        show_answer "$1" show "$topic"
    done
}

cpu_ticks() {
    awk '{ sub(/.*\) /, ""); print $12 + $13 }' "/proc/${pid_of[$1]}/stat"  # utime and stime
}

# report_footprint GATEWAY...
report_footprint() {
    local gateway seconds=2
    local -A before
    heading "At rest, after the traffic"
    for gateway; do
        before[$gateway]=$(cpu_ticks "$gateway")
    done
    sleep $seconds
    for gateway; do
        awk -v title="$(title "$gateway")" -v ticks=$(($(cpu_ticks "$gateway") - before[$gateway])) \
            -v all_ticks=$((seconds * $(getconf CLK_TCK))) '/^VmRSS/ {
                printf "%s: %.0f MiB resident, %.1f%% of a core.\n", title, $2 / 1024, 100 * ticks / all_ticks
            }' "/proc/${pid_of[$gateway]}/status"
    done
}
