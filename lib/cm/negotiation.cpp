#include "lib/cm/negotiation.hpp"

namespace isthmus::cm {
namespace {

constexpr std::uint8_t own_retry_count = 7;
constexpr std::uint8_t own_ack_delay = 14;  // 67 ms: a worker may have to wait for its CPU
// Long enough for a peer in software on a busy machine.
constexpr std::uint8_t own_ack_timeout = 16;
constexpr std::uint8_t shortest_ack_timeout = 14;
constexpr std::uint8_t longest_timeout = 20;  // 4.3 s, which is Linux's
constexpr unsigned fewest_reply_retries = 3;
constexpr Duration longest_wait = std::chrono::seconds{20};

}  // namespace

Request make_request(const Offer& own, std::uint16_t mtu) {
    return {.guid = own.guid,
            .qpn = own.qpn,
            .psn = own.psn,
            .responder_resources = own.reads,
            .initiator_depth = own.reads,
            .recipient_timeout = own_timeout,
            .sender_timeout = own_timeout,
            .message_retries = own_patience.retries,
            .ack_timeout = own_ack_timeout,
            .retry_count = own_retry_count,
            .rnr_retry_count = rc::unlimited_retries,
            .mtu_code = code_of_mtu(mtu)};
}

Reply make_reply(const Offer& own, const Request& request) {
    const rc::Parameters agreed = passive_parameters(own, request);
    return {.guid = own.guid,
            .qpn = own.qpn,
            .psn = own.psn,
            .responder_resources = agreed.responder_resources,
            .initiator_depth = agreed.initiator_depth,
            .ack_delay = own_ack_delay,
            .rnr_retry_count = rc::unlimited_retries};
}

rc::Parameters passive_parameters(const Offer& own, const Request& request) {
    // Without a timeout, one lost packet would hold its buffers for good.
    const std::uint8_t ack_timeout = request.ack_timeout == 0 ? own_ack_timeout : request.ack_timeout;
    return {.remote = request.qpn,
            .first_sent = request.psn,
            .first_expected = own.psn,
            .mtu = mtu_of_code(request.mtu_code),
            .ack_timeout = std::clamp(ack_timeout, shortest_ack_timeout, longest_timeout),
            .retry_count = request.retry_count,
            .rnr_retry_count = request.rnr_retry_count,
            .initiator_depth = std::min(own.reads, request.responder_resources),
            .responder_resources = std::min(own.reads, request.initiator_depth)};
}

rc::Parameters active_parameters(const Offer& own, std::uint16_t mtu, const Reply& reply) {
    return {.remote = reply.qpn,
            .first_sent = reply.psn,
            .first_expected = own.psn,
            .mtu = mtu,
            .ack_timeout = std::clamp<std::uint8_t>(reply.ack_delay + 1, own_ack_timeout, longest_timeout),
            .retry_count = own_retry_count,
            .rnr_retry_count = reply.rnr_retry_count,
            .initiator_depth = std::min(own.reads, reply.responder_resources),
            .responder_resources = std::min(own.reads, reply.initiator_depth)};
}

Patience patience_for_reply(const Request& request) {
    const Duration interval = rc::time_of_code(std::clamp(request.sender_timeout, own_timeout, longest_timeout));
    const auto most_retries = static_cast<unsigned>(longest_wait / interval) - 1;
    return {interval, static_cast<std::uint8_t>(
                          std::clamp<unsigned>(request.message_retries, fewest_reply_retries, most_retries))};
}

Duration delay_granted(const Receipt& receipt) {
    return std::min(rc::time_of_code(receipt.timeout), longest_wait);
}

}  // namespace isthmus::cm
