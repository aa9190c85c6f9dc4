// Why a packet did not leave. The names are what `show drops` prints, so each is a promise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace isthmus {

enum class Drop : std::uint8_t {
    // Devices and buffers
    device_rx_missed,
    device_rx_error,
    device_tx_error,
    tx_queue_full,
    handover_full,
    no_buffer,
    burst_full,
    completion_error,
    queue_pair_down,
    // Ethernet
    frame_truncated,
    unknown_vlan,
    foreign_mac,
    unknown_ether_type,
    // The transport
    transport_truncated,
    transport_malformed,
    no_gid_entry,
    source_unreachable,
    bad_icrc,
    bad_vcrc,
    unsupported_opcode,
    unknown_qp,
    gid_not_accepted,
    group_not_attached,
    bad_pkey,
    bad_qkey,
    payload_too_long,
    own_multicast,
    stale_gid_entry,
    not_connected,
    wrong_peer,
    out_of_sequence,
    duplicate_packet,
    receiver_not_ready,
    invalid_request,
    access_violation,
    unexpected_response,
    connection_queue_full,
    connection_lost,
    injected_fault,
    management_unsupported,
    no_connection_manager,
    cm_overloaded,
    mad_malformed,
    mad_unsolicited,
    lab_status_malformed,
    ipoib_truncated,
    // IP
    ip_truncated,
    ip_bad_header,
    ip_bad_checksum,
    ip_bad_source,
    ip_bad_destination,
    ip_source_route,
    ipv6_disabled,
    not_forwarded,
    not_for_us,
    beyond_scope,
    no_route,
    route_blackhole,
    route_unreachable,
    route_prohibit,
    ttl_exceeded,
    partition_closed,
    access_denied,
    reverse_path,
    no_group_route,
    wrong_ingress,
    other_forwarder,
    too_big,
    // Resolution
    interface_down,
    unresolved,
    hold_queue_full,
    // The control thread
    control_rate_limited,
    control_ring_full,
    command_ring_full,
    arp_malformed,
    arp_not_for_us,
    nd_malformed,
    nd_not_for_us,
    address_conflict,
    proxy_busy,
    proxy_full,
    icmp_malformed,
    group_report_malformed,
    group_report_refused,
    group_limit,
    dhcp_malformed,
    dhcp_request_refused,
    dhcp_reply_refused,
    vrrp_malformed,
    vrrp_bad_ttl,
    vrrp_not_for_us,
    reassembly_failed,
    host_interface_down,
    host_bad_source,
    no_listener,
};
inline constexpr std::size_t drop_count = static_cast<std::size_t>(Drop::no_listener) + 1;

std::string_view name_of(Drop drop);
std::string_view describe(Drop drop);

}  // namespace isthmus
