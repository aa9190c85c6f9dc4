#include "dataplane/access/guard.hpp"

#include <algorithm>

namespace isthmus {

Guard::Guard(std::shared_ptr<const AccessList> list, std::shared_ptr<const Classifier> classifier, std::size_t workers)
    : list_(std::move(list)),
      classifier_(std::move(classifier)),
      workers_(workers),
      allows_(by_reverse_path() + 1),
      counters_(margin + workers * stride()) {
    allows_[by_default] = list_->otherwise == AccessAction::allow ? 1 : 0;
    std::ranges::transform(list_->rules, allows_.begin() + 1,
                           [](const AccessRule& rule) { return rule.action == AccessAction::allow ? 1 : 0; });
}

std::string_view Guard::name_of(Ground ground) const {
    if (ground == by_default) {
        return default_counter;
    }
    if (ground >= as_unreadable()) {
        return ground == as_unreadable() ? unreadable_counter : reverse_path_counter;
    }
    return list_->rules[ground - 1].name;
}

std::vector<Guard::Ground> Guard::grounds() const {
    std::vector<Ground> grounds;
    if (list_->reverse_path != ReversePath::off) {
        grounds.push_back(by_reverse_path());
    }
    if (!list_->rules.empty()) {
        grounds.push_back(as_unreadable());
    }
    for (Ground rule = 1; rule <= list_->rules.size(); ++rule) {
        grounds.push_back(rule);
    }
    grounds.push_back(by_default);
    return grounds;
}

bool Guard::accepts_source(const NextHopGroup* back, InterfaceId ingress) const {
    if (list_->reverse_path == ReversePath::off) {
        return true;
    }
    return back != nullptr && (back->kind == NextHopGroup::Kind::forward || back->kind == NextHopGroup::Kind::search) &&
           (list_->reverse_path == ReversePath::loose ||
            std::ranges::find(back->hops, ingress, &NextHop::interface) != back->hops.end());
}

Guard::Ground Guard::judge(const IpPacket& packet) const {
    const auto judge_as = [&]<class Header>(AccessKey<Header> key) {
        Ground ground = as_unreadable();
        if (classifier_->read(packet, key)) {
            classifier_->classify<Header>({&key, 1}, &ground);
        }
        return ground;
    };
    if (list_->rules.empty()) {
        return by_default;
    }
    return packet.source.is_ipv4() ? judge_as(AccessKey<Ipv4Header>{}) : judge_as(AccessKey<Ipv6Header>{});
}

std::uint64_t Guard::total(Ground ground, Counter Traffic::* unit) const {
    std::uint64_t sum = 0;
    for (std::size_t worker = 0; worker < workers_; ++worker) {
        sum += (counters_of(worker)[ground].*unit).get();
    }
    return sum;
}

}  // namespace isthmus
