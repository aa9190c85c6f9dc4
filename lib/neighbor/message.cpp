#include "lib/neighbor/message.hpp"

#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using enum NeighborMessage::Kind;

Arp as_arp(const NeighborMessage& message, const std::optional<LinkAddress>& to) {
    if (message.kind == answer) {
        return {Arp::Operation::reply, *message.link, message.subject, to, message.asker};
    }
    return {.sender_link = *message.link, .sender = message.sender(), .target = message.subject, .mark = message.mark};
}

Discovery as_discovery(const NeighborMessage& message, bool is_direct) {
    if (message.asks()) {
        return {.source = message.asker,
                .destination = is_direct ? message.subject : group_of(message),
                .target = message.subject,
                .link = message.link,
                .mark = message.mark};
    }
    const bool is_solicited = message.kind == answer && !message.asker.is_unspecified();
    return {.type = Discovery::Type::advertisement,
            .source = message.subject,
            .destination = is_solicited ? message.asker : all_nodes,
            .target = message.subject,
            .link = message.link,
            .router = message.is_router,
            .solicited = is_solicited,
            .overrides = message.kind == announcement,
            .mark = message.mark};
}

}  // namespace

NeighborMessage message_of(const Arp& arp) {
    if (arp.sender == arp.target) {
        return {.kind = announcement, .subject = arp.sender, .link = arp.sender_link, .mark = arp.mark};
    }
    if (arp.operation == Arp::Operation::reply) {
        return {.kind = answer, .subject = arp.sender, .asker = arp.target, .link = arp.sender_link};
    }
    return {.kind = arp.sender.is_unspecified() ? probe : request,
            .subject = arp.target,
            .asker = arp.sender,
            .link = arp.sender_link,
            .mark = arp.mark};
}

NeighborMessage message_of(const Discovery& discovery) {
    NeighborMessage message{.subject = discovery.target, .link = discovery.link, .mark = discovery.mark};
    if (discovery.type == Discovery::Type::solicitation) {
        message.kind = discovery.source.is_unspecified() ? probe : request;
        message.asker = discovery.source;
    } else {
        message.kind = discovery.solicited ? answer : announcement;
        message.asker = discovery.solicited ? discovery.destination : IpAddress{};
        message.is_router = discovery.router;
    }
    return message;
}

Buffer build_message(const NeighborMessage& message, const std::optional<LinkAddress>& to) {
    return message.subject.is_ipv4() ? build_arp(as_arp(message, to))
                                     : build_discovery(as_discovery(message, to.has_value()));
}

IpAddress group_of(const NeighborMessage& message) {
    if (message.subject.is_ipv4()) {
        return limited_broadcast;
    }
    return message.asks() ? solicited_node_group(message.subject) : all_nodes;
}

}  // namespace isthmus
