#include "dataplane/fabric/group_attachments.hpp"

#include <algorithm>
#include <tuple>

namespace isthmus {
namespace {

auto place_of(const GroupAttachments::Member& member) {
    return std::tuple{member.qpn, member.entry};
}

}  // namespace

void GroupAttachments::attach(const Member& member) {
    change(member.group.gid, [&](std::vector<Member>& all) {
        all.insert(std::ranges::upper_bound(all, place_of(member), {}, place_of), member);
    });
}

void GroupAttachments::detach(const Gid& group, Qpn qpn, GidIndex entry) {
    change(group, [&](std::vector<Member>& all) {
        if (const auto found = std::ranges::find(all, std::tuple{qpn, entry}, place_of); found != all.end()) {
            all.erase(found);
        }
    });
}

void GroupAttachments::detach_all(const Gid& group, Qpn qpn) {
    change(group, [&](std::vector<Member>& all) {
        std::erase_if(all, [&](const Member& member) { return member.qpn == qpn; });
    });
}

void GroupAttachments::detach_all(GidIndex entry) {
    const auto is_through_entry = [&](const Member& member) { return member.entry == entry; };
    table_.map().for_each([&](const Members* members) {
        if (std::ranges::any_of(members->all, is_through_entry)) {
            change(members->key.mgid(), [&](std::vector<Member>& all) { std::erase_if(all, is_through_entry); });
        }
    });
}

void GroupAttachments::change(const Gid& group, const std::function<void(std::vector<Member>&)>& edit) {
    const std::span before = members_of(group);
    auto after = std::make_unique<Members>();
    after->all.assign(before.begin(), before.end());
    edit(after->all);
    if (after->all.empty()) {
        table_.withdraw(key_of(group));
    } else {
        table_.publish(key_of(group), std::move(after));
    }
}

}  // namespace isthmus
