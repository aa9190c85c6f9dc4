#include "lib/cm/messages.hpp"

#include <cassert>

#include "lib/base/format.hpp"

namespace isthmus::cm {
namespace {

constexpr std::uint8_t class_version = 2;
constexpr std::uint8_t send_method = 3;

/// A field within the eight bytes from `byte`. It begins after `skipped` bits.
struct Place {
    std::size_t byte;
    unsigned width;
    unsigned skipped = 0;

    unsigned shift() const { return 64 - skipped - width; }
    std::uint64_t mask() const { return UINT64_MAX >> (64 - width); }
};

struct Reader {
    Bytes data;

    template <class T>
    void operator()(Place place, T& field) const {
        field = static_cast<T>(load<Be64>(&data[place.byte]).value() >> place.shift() & place.mask());
    }
    void gid(std::size_t byte, Gid& field) const { field = load<Gid>(&data[byte]); }
    void tail(std::size_t size, Buffer& field) const { field.assign(data.last(size).begin(), data.end()); }
};

struct Writer {
    MutableBytes data;

    template <class T>
    void operator()(Place place, const T& field) const {
        const std::uint64_t bits = (static_cast<std::uint64_t>(field) & place.mask()) << place.shift();
        store(&data[place.byte], Be64{load<Be64>(&data[place.byte]).value() | bits});
    }
    void gid(std::size_t byte, const Gid& field) const { store(&data[byte], field); }
    void tail(std::size_t size, const Buffer& field) const {
        assert(field.size() <= size);
        std::ranges::copy(field, data.last(size).begin());
    }
};

// Each layout serves for reading and for writing.

void lay_out(const auto& field, Request& request) {
    field({8, 64}, request.service);
    field({16, 64}, request.guid.value);
    field({32, 24}, request.qpn.value);
    field({35, 8}, request.responder_resources);
    field({39, 8}, request.initiator_depth);
    field({43, 5}, request.recipient_timeout);
    field({43, 2, 5}, request.transport);
    field({44, 24}, request.psn.value);
    field({47, 5}, request.sender_timeout);
    field({47, 3, 5}, request.retry_count);
    field({48, 16}, request.pkey.value);
    field({50, 4}, request.mtu_code);
    field({50, 3, 5}, request.rnr_retry_count);
    field({51, 4}, request.message_retries);
    field({52, 16}, request.path.sender_lid.value);
    field({54, 16}, request.path.recipient_lid.value);
    field.gid(56, request.path.sender_gid);
    field.gid(72, request.path.recipient_gid);
    field({88, 20}, request.path.flow_label);
    field({91, 6, 2}, request.path.rate.code);
    field({92, 8}, request.path.traffic_class);
    field({93, 8}, request.path.hop_limit);
    field({94, 4}, request.path.service_level);
    field({94, 1, 4}, request.path.is_subnet_local);
    field({95, 5}, request.ack_timeout);
    field.tail(Request::private_size, request.private_data);
}

void lay_out(const auto& field, Receipt& receipt) {
    field({8, 2}, receipt.subject);
    field({9, 5}, receipt.timeout);
}

void lay_out(const auto& field, Reject& reject) {
    field({8, 2}, reject.subject);
    field({10, 16}, reject.reason);
    if (reject.reason == Reason::timeout) {
        std::size_t information_size = sizeof reject.guid;
        field({9, 7}, information_size);
        field({12, 64}, reject.guid.value);
    }
}

void lay_out(const auto& field, Reply& reply) {
    field({12, 24}, reply.qpn.value);
    field({20, 24}, reply.psn.value);
    field({24, 8}, reply.responder_resources);
    field({25, 8}, reply.initiator_depth);
    field({26, 5}, reply.ack_delay);
    field({26, 2, 5}, reply.failover);
    field({27, 3}, reply.rnr_retry_count);
    field({28, 64}, reply.guid.value);
    field.tail(Reply::private_size, reply.private_data);
}

void lay_out(const auto& field, DisconnectRequest& request) {
    field({8, 24}, request.recipient_qpn.value);
}

void lay_out(const auto& field, ServiceQuery& query) {
    field({8, 64}, query.service);
}

void lay_out(const auto& field, ServiceAnswer& answer) {
    field({4, 8}, answer.status);
    field({12, 64}, answer.service);
}

void lay_out(const auto& field, AlternatePathAnswer& answer) {
    field({9, 8}, answer.status);
}

template <class Body>
void lay_out_whole(const auto& field, Message& message, Body& body) {
    field({0, 32}, message.sender);
    if constexpr (Body::attribute != Request::attribute && Body::attribute != ServiceQuery::attribute &&
                  Body::attribute != ServiceAnswer::attribute) {
        field({4, 32}, message.recipient);
    }
    if constexpr (!std::is_empty_v<Body>) {
        lay_out(field, body);
    }
}

template <class... Bodies>
bool choose_body(std::variant<Bodies...>& body, std::uint16_t attribute) {
    return ((Bodies::attribute == attribute && (body = Bodies{}, true)) || ...);
}

std::string_view words_for(unsigned reason) {
    switch (reason) {
    case 1:
        return "it has no queue pair to spare";
    case 3:
        return "it is short of resources";
    case 4:
        return "it has given up waiting";
    case 5:
        return "it does not support the request";
    case 6:
        return "it does not know the connection";
    case 8:
        return "nothing listens for the service";
    case 9:
        return "the service does not take reliable connections";
    case 10:
        return "it still had an earlier connection with this queue pair";
    case 12:
        return "the path's GIDs do not fit the way that the request took";
    case 13:
        return "the path's LIDs do not fit the way that the request took";
    case 14:
    case 15:
    case 16:
    case 17:
    case 32:
        return "it cannot use the path's service level, traffic class, hop limit, rate or flow label";
    case 24:
    case 25:
        return "the service is at another port";
    case 26:
        return "the MTU is too large for it";
    case 27:
        return "it cannot serve so many Reads at once";
    case 28:
        return "the application has refused";
    case 29:
        return "it does not accept the RNR retry count";
    case 31:
        return "it speaks another version of the protocol";
    default:
        return "the reason is an unusual one";
    }
}

}  // namespace

Mad build(Message message) {
    Mad mad{.management_class = ManagementClass::connection,
            .class_version = class_version,
            .method = send_method,
            .transaction = message.transaction};
    std::visit(
        [&]<class Body>(Body& body) {
            mad.attribute = Body::attribute;
            lay_out_whole(Writer{mad.data}, message, body);
        },
        message.body);
    return mad;
}

std::optional<Message> parse(const Mad& mad) {
    Message message{.transaction = mad.transaction.value()};
    if (mad.base_version != 1 || mad.management_class != ManagementClass::connection ||
        mad.class_version != class_version || mad.method != send_method ||
        !choose_body(message.body, mad.attribute.value())) {
        return std::nullopt;
    }
    const bool is_valid = std::visit(
        [&](auto& body) {
            lay_out_whole(Reader{mad.data}, message, body);
            if constexpr (requires { body.qpn; }) {
                return is_ordinary(body.qpn);
            } else {
                return true;
            }
        },
        message.body);
    return is_valid ? std::optional{std::move(message)} : std::nullopt;
}

std::string to_string(Reason reason) {
    const auto number = static_cast<unsigned>(reason);
    return fmt::format("{} (reason {})", words_for(number), number);
}

}  // namespace isthmus::cm
