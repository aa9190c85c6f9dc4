#include "lib/neighbor/message.hpp"

#include <gtest/gtest.h>

#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using enum NeighborMessage::Kind;

NeighborMessage through_the_wire(const NeighborMessage& message) {
    const Buffer packet = build_message(message, std::nullopt);
    const LinkType link = type_of(*message.link);
    return message.subject.is_ipv4() ? message_of(parse_arp(packet, link).value())
                                     : message_of(parse_discovery(parse_ip(packet).value(), link).value());
}

TEST(NeighborMessage, KeepsItsMeaningAndMarkOnEveryLinkInBothVersions) {
    for (const char* link : {"02:00:00:00:00:01", "00:00:00:49:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:01"}) {
        for (const auto& [subject, asker] : {std::pair{"10.0.0.1", "10.0.0.2"}, {"2001:db8::1", "2001:db8::2"}}) {
            for (const auto& [kind, mark] : {std::pair{request, ProxyMark::none},
                                             {request, ProxyMark::gateway},
                                             {request, ProxyMark::roll_call},
                                             {answer, ProxyMark::none},
                                             {announcement, ProxyMark::gateway}}) {
                const NeighborMessage sent{.kind = kind,
                                           .subject = IpAddress::parse(subject).value(),
                                           .asker = IpAddress::parse(asker).value(),
                                           .link = parse_link_address(link),
                                           .mark = mark};
                const NeighborMessage heard = through_the_wire(sent);
                EXPECT_EQ(std::tie(heard.kind, heard.subject, heard.sender(), heard.link, heard.mark),
                          std::tie(sent.kind, sent.subject, sent.sender(), sent.link, sent.mark));
            }
        }
    }
}

}  // namespace
}  // namespace isthmus
