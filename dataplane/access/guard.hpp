// One interface's access list as the workers use it, with its counters.
#pragma once

#include "dataplane/access/classifier.hpp"
#include "dataplane/tables/route_table.hpp"
#include "dataplane/worker/counters.hpp"

namespace isthmus {

class Guard {
public:
    /// Why a packet is let in or kept out: the number of a rule, counted from 1, or one of the three below.
    using Ground = std::uint32_t;
    static constexpr Ground by_default = 0;
    Ground as_unreadable() const { return list_->rules.size() + 1; }
    Ground by_reverse_path() const { return list_->rules.size() + 2; }

    Guard(std::shared_ptr<const AccessList> list, std::shared_ptr<const Classifier> classifier, std::size_t workers);

    const AccessList& list() const { return *list_; }
    const std::shared_ptr<const Classifier>& classifier() const { return classifier_; }

    bool allows(Ground ground) const { return allows_[ground] != 0; }
    std::string_view name_of(Ground ground) const;
    /// Those that this list can give, in the order in which they are tried.
    std::vector<Ground> grounds() const;

    /// Whether a packet may come in on `ingress`, if `back` is the route to its source.
    bool accepts_source(const NextHopGroup* back, InterfaceId ingress) const;
    /// What the rules say of one packet. It is not counted.
    Ground judge(const IpPacket& packet) const;

    /// By ground. Only that worker may count.
    Traffic* counters_of(std::size_t worker) const { return &counters_[margin + worker * stride()]; }
    std::uint64_t total(Ground ground, Counter Traffic::* unit) const;

private:
    static constexpr std::size_t margin = 64 / sizeof(Traffic);  // a cache line around each worker's counters

    std::size_t stride() const { return allows_.size() + margin; }

    std::shared_ptr<const AccessList> list_;
    std::shared_ptr<const Classifier> classifier_;
    std::size_t workers_;
    std::vector<std::uint8_t> allows_;  // by ground
    mutable std::vector<Traffic> counters_;
};

}  // namespace isthmus
