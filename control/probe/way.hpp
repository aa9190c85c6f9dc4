// What the workers would do with a packet now, read from their tables. It follows dataplane/ip/ step by step.
#pragma once

#include "control/ip/routes.hpp"
#include "lib/base/drop.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

class Network;

/// A packet that is only imagined. Names that are empty are not given.
struct Question {
    IpAddress destination;
    std::string vrf;
    std::string ingress;  // without one, the packet is the gateway's own
    std::string egress;   // only for its own: routes through other interfaces do not count
    std::optional<IpAddress> source;
    std::uint16_t size = 0;
    bool dont_fragment = false;
    std::uint8_t hop_limit = 64;
    std::optional<IpProtocol> protocol;
    std::uint16_t source_port = 0;
    std::uint16_t destination_port = 0;
};

struct Fate {
    enum class Verdict : std::uint8_t {
        forward,
        resolve,  // it is held until its next hop has an endpoint
        local,
        drop,
        by_flow,  // an access list or the choice of a next hop decides, and the flow is not known
        search,   // it is held until the destination is found on one of the hops' links
    };

    Verdict verdict{};
    std::optional<Drop> reason;

    bool operator==(const Fate&) const = default;
};

/// It points into the control thread's state, so it is good until the event loop's next turn.
struct Way {
    struct Hop {
        const Interface* interface = nullptr;
        std::optional<IpAddress> via;
        IpAddress neighbor;
        std::uint16_t mtu = 0;  // the endpoint's, or without one the interface's
        Fate fate;
    };

    std::size_t vrf = 0;
    std::string access_rule;  // what the ingress interface's access list goes by, if that is known
    Routes::Key prefix;
    const Routes::Route* route = nullptr;
    std::vector<Hop> hops;
    std::optional<std::size_t> chosen;
    std::optional<IpAddress> source;  // as given, or the one that the gateway's own packet would have
    Fate fate;
};

/// Changes nothing. Fails if the question names what does not exist, or contradicts itself.
Result<Way> find_way(const Tables& tables, const Network& network, const Question& question);

}  // namespace isthmus
