#include "control/probe/group_way.hpp"

#include "dataplane/ip/group_copies.hpp"

namespace isthmus {
namespace {

using Verdict = Fate::Verdict;

Way::Hop follow(const Tables& tables, const Interface& egress, const GroupCopy& copy, const Question& question) {
    const IpAddress& group = question.destination;
    Way::Hop hop{.interface = &egress, .neighbor = group, .mtu = tables.interface(egress.id).mtu};
    if (copy.refusal) {
        hop.fate = {Verdict::drop, copy.refusal};
        return hop;
    }
    hop.fate = {Verdict::forward};
    for (const GroupOutlet& outlet : copy.egress->outlets) {
        if (outlet.endpoint) {
            continue;
        }
        const Group* const carrier = tables.groups.find(carrier_of(tables, copy, outlet, group));
        if (carrier == nullptr) {
            hop.fate = {Verdict::resolve};
        } else if (carrier->endpoints.empty()) {
            hop.fate = {Verdict::drop, Drop::unresolved};
        } else {
            hop.mtu = carrier->endpoints.front()->mtu;
        }
    }
    if (question.size > hop.mtu && (question.dont_fragment || !group.is_ipv4())) {
        hop.fate = {Verdict::drop, Drop::too_big};
    } else if (!hop.fate.reason && copy.is_for_some_sources && !question.source) {
        hop.fate = {Verdict::by_flow};
    }
    return hop;
}

}  // namespace

std::optional<Fate> follow_group(const Tables& tables, const Interfaces& interfaces, const Interface& ingress,
                                 const Question& question, std::vector<Way::Hop>& hops) {
    const GroupRoutes* const routes = tables.interface(ingress.id).duties.group_routes.get();
    if (routes == nullptr || !is_routable_group(question.destination)) {
        return std::nullopt;
    }
    Burst<GroupCopy> copies;
    const auto refusal =
        choose_copies(tables, *routes, {ingress.id, question.source, question.destination, question.hop_limit}, copies);
    for (const GroupCopy& copy : copies) {
        hops.push_back(follow(tables, interfaces[copy.interface], copy, question));
    }
    if (refusal) {
        return Fate{Verdict::drop, refusal};
    }
    // The packet fares as well as its best copy. The others were refused before any was sent.
    for (const Verdict verdict : {Verdict::forward, Verdict::resolve, Verdict::by_flow}) {
        if (std::ranges::count(hops, Fate{verdict}, &Way::Hop::fate) != 0) {
            return Fate{verdict};
        }
    }
    const auto* const tried = std::ranges::find(copies, std::optional<Drop>{}, &GroupCopy::refusal);
    return hops[tried - copies.begin()].fate;
}

}  // namespace isthmus
