#include "lib/neighbor/advertiser.hpp"

#include <algorithm>
#include <utility>

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// RFC 4861 section 10.
constexpr unsigned initial_advertisements = 3;
constexpr Duration longest_initial_interval = 16s;
constexpr Duration shortest_gap = 3s;
constexpr Duration longest_answer_delay = 500ms;

template <class Item>
void retire(std::set<Item>& retired, const auto& before, const auto& after) {
    retired.insert(before.begin(), before.end());
    for (const Item& item : after) {
        retired.erase(item);
    }
}

}  // namespace

void Advertiser::offer(const RouterAdvertisement& content, Duration interval, Instant now) {
    if (due_ && content == content_ && interval == interval_) {
        return;
    }
    retire(retired_prefixes_, content_.prefixes, content.prefixes);
    retire(retired_dns_servers_, content_.dns_servers, content.dns_servers);
    content_ = content;
    interval_ = interval;
    due_ = due_.value_or(Instant::max());
    repeat(now);
}

void Advertiser::repeat(Instant now) {
    if (due_) {
        initial_left_ = initial_advertisements;
        bring_forward(now, {});
    }
}

// The delay counts from the first solicitation, or a flood would always draw the shortest.
void Advertiser::on_solicitation(Instant now) {
    if (due_ && !std::exchange(is_answer_due_, true)) {
        bring_forward(now, random_between({}, longest_answer_delay));
    }
}

std::optional<RouterAdvertisement> Advertiser::withdraw() {
    pause();
    return take_farewell();
}

void Advertiser::hand_over(const IpAddress& source) {
    if (known_source_ == source) {
        known_source_.reset();
    }
}

// A new source comes before the old one's farewell, so that hosts have a router throughout.
std::vector<RouterAdvertisement> Advertiser::expire(Instant now) {
    if (!due_ || *due_ > now) {
        return {};
    }
    std::vector due{content_};
    due.front().retired_prefixes = retired_prefixes_;
    due.front().retired_dns_servers = retired_dns_servers_;
    if (const auto farewell = take_farewell(); farewell && farewell->source != content_.source) {
        due.push_back(*farewell);
    }
    known_source_ = content_.source;
    last_sent_ = now;
    is_answer_due_ = false;

    Duration wait = random_between(std::max(interval_ / 3, shortest_gap), interval_);
    if (initial_left_ > 1) {
        --initial_left_;
        wait = std::min(wait, longest_initial_interval);
    } else {
        retired_prefixes_.clear();
        retired_dns_servers_.clear();
    }
    due_ = now + wait;
    return due;
}

// It takes back no prefix: the link keeps its addresses, and may have another router.
std::optional<RouterAdvertisement> Advertiser::take_farewell() {
    const auto source = std::exchange(known_source_, std::nullopt);
    if (!source) {
        return std::nullopt;
    }
    return RouterAdvertisement{.source = *source, .managed = content_.managed, .other_config = content_.other_config};
}

void Advertiser::bring_forward(Instant now, Duration delay) {
    const Instant allowed = last_sent_ ? std::max(now, *last_sent_ + shortest_gap) : now;
    due_ = std::min(*due_, allowed + delay);
}

Duration Advertiser::random_between(Duration least, Duration most) {
    return Duration{std::uniform_int_distribution{least.count(), most.count()}(random_)};
}

}  // namespace isthmus
