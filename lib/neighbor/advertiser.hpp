// When one interface sends router advertisements, and what it takes back (RFC 4861 section 6.2).
//
// Solicitations are answered by multicast only. One answer then serves a whole rack that boots, no path has to be
// queried for it, and nothing is kept of the senders.
#pragma once

#include <random>

#include "lib/base/time.hpp"
#include "lib/neighbor/router_messages.hpp"

namespace isthmus {

class Advertiser {
public:
    explicit Advertiser(std::uint32_t seed) : random_(seed) {}

    /// Starts, or goes on. What is new is told soon and several times. `interval`, the longest wait, is 4 s or more.
    void offer(const RouterAdvertisement& content, Duration interval, Instant now);
    /// Tells it all as if it were new, as after a change of the link address.
    void repeat(Instant now);
    void on_solicitation(Instant now);

    /// Keeps quiet until the next offer.
    void pause() { due_.reset(); }
    /// The same, and gives the last advertisement, to be sent at once, if hosts have heard any.
    std::optional<RouterAdvertisement> withdraw();
    /// Another router goes on under this address, so hosts must not be told that it has gone.
    void hand_over(const IpAddress& source);

    /// What is due, in the order in which to send it.
    std::vector<RouterAdvertisement> expire(Instant now);
    /// Nothing while it keeps quiet.
    std::optional<Instant> next_deadline() const { return due_; }
    /// The last that was offered.
    const RouterAdvertisement& content() const { return content_; }

private:
    std::optional<RouterAdvertisement> take_farewell();
    void bring_forward(Instant now, Duration delay);
    Duration random_between(Duration least, Duration most);

    std::minstd_rand random_;
    RouterAdvertisement content_;
    Duration interval_{};
    std::set<Prefix> retired_prefixes_;
    std::set<IpAddress> retired_dns_servers_;
    std::optional<IpAddress> known_source_;  // the router that hosts have last heard of
    unsigned initial_left_ = 0;
    std::optional<Instant> last_sent_;
    std::optional<Instant> due_;
    bool is_answer_due_ = false;
};

}  // namespace isthmus
