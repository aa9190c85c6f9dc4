#include "control/ipoib/groups.hpp"

#include "lib/base/overloaded.hpp"
#include "lib/ipoib/mgid.hpp"

namespace isthmus {
namespace {

// A scan of an IPv6 subnet asks for a new solicited-node group with every address.
constexpr std::size_t most_groups = 1024;
// Packets in transit ask for groups too, and cannot use the broadcast group instead.
constexpr std::size_t most_groups_for_senders = most_groups + 256;

}  // namespace

Groups::Groups(const Attachment& attachment, const Paths& paths, GidIndex entry, Duration send_only_time,
               BroadcastWatcher& watcher)
    : attachment_(attachment),
      paths_(paths),
      entry_(entry),
      broadcast_(broadcast_mgid(attachment.pkey)),
      watcher_(watcher),
      memberships_({send_only_time, random_seed()}),
      timer_(attachment.services.loop, [this] {
          const auto was_used = [&](const Gid& mgid) {
              return attachment_.services.tables.groups.take_use(destination(mgid));
          };
          apply(memberships_.expire(EventLoop::now(), was_used));
      }) {}

void Groups::subscribe(const Gid& mgid) {
    apply(memberships_.subscribe(mgid, EventLoop::now()));
}

void Groups::unsubscribe(const Gid& mgid) {
    apply(memberships_.unsubscribe(mgid, EventLoop::now()));
}

// The broadcast group reaches everyone, so it can stand in for any other. On a shared port it does so for each group
// that we do not hold already, because a membership there is never given up.
void Groups::send(const Gid& mgid, EtherType type, Bytes packet) const {
    const auto& joined = memberships_.groups();
    const bool own_group =
        !paths_.has_peers() &&
        (joined.contains(mgid) || (joined.size() < most_groups && !attachment_.port.fabric().shares_memberships()));
    attachment_.services.channel.deliver(destination(own_group ? mgid : broadcast_), type, packet);
}

void Groups::on_miss(const Gid& mgid) {
    if (memberships_.groups().size() >= most_groups_for_senders && !memberships_.groups().contains(mgid)) {
        attachment_.services.channel.settle(destination(mgid));
        return;
    }
    apply(memberships_.send(mgid, EventLoop::now()));
    if (attachment_.services.tables.groups.find(destination(mgid)) != nullptr) {
        attachment_.services.channel.settle(destination(mgid));  // it was published after the worker looked
    }
}

void Groups::on_peer_change() {
    if (const auto& record = memberships_.groups().at(broadcast_).record) {
        publish(broadcast_, *record);
    }
}

void Groups::refresh() {
    apply(memberships_.refresh(EventLoop::now()));
}

void Groups::remake_endpoints() const {
    for (const auto& [mgid, group] : memberships_.groups()) {
        if (group.record) {
            publish(mgid, *group.record);
        }
    }
}

void Groups::withdraw_all() const {
    for (const auto& [mgid, group] : memberships_.groups()) {
        attachment_.services.tables.groups.withdraw(destination(mgid));
        attachment_.services.channel.settle(destination(mgid));
    }
}

std::vector<GroupStatus> Groups::status() const {
    std::vector<GroupStatus> result;
    for (const auto& [mgid, group] : memberships_.groups()) {
        const std::string address = group.record ? to_string(IpAddress::from_gid(group.record->destination.gid)) : "";
        result.push_back(
            {entry_, to_string(mgid), address, group.held, group.record ? group.record->destination.lid : Lid{}});
    }
    return result;
}

void Groups::add_to(Statistics& sum) const {
    sum.groups += memberships_.groups().size();
    sum.joined += joins_.joined;
    sum.refused += joins_.refused;
    sum.unanswered += joins_.unanswered;
}

void Groups::apply(const Memberships::Actions& actions) {
    const Services& services = attachment_.services;
    const Overloaded carry_out{
        [&](const Memberships::Join& request) { join(request); },
        [&](const Memberships::Leave& request) { leave(request); },
        [&](const Memberships::Publish& group) { publish(group.mgid, group.record); },
        [&](const Memberships::Withdraw& group) {
            services.tables.groups.withdraw(destination(group.mgid));
            services.tables.reclaimer.then(attachment_.lifetime.guard(
                [this, mgid = group.mgid] { apply(memberships_.drained(mgid, EventLoop::now())); }));
            if (group.mgid == broadcast_) {
                watcher_.on_broadcast_lost();
            }
        },
        [&](const Memberships::Attach& group) {
            if (const auto attached = attachment_.queue_pair->attach(group.record.destination); !attached) {
                log::warning("{}: cannot receive {}: {}", attachment_.name, group.record.destination.gid,
                             attached.error().message);
            }
        },
        [&](const Memberships::Detach& group) { attachment_.queue_pair->detach(group.record.destination); },
        [&](const Memberships::Refuse& group) { services.channel.settle(destination(group.mgid)); },
    };
    for (const Memberships::Action& action : actions) {
        std::visit(carry_out, action);
    }
    timer_.fire_at(memberships_.next_deadline());
}

void Groups::join(const Memberships::Join& join) {
    const auto on_answer = [this, mgid = join.mgid](const Result<GroupRecord>& answer) {
        if (answer) {
            ++joins_.joined;
            if (mgid == broadcast_) {
                watcher_.on_broadcast_joined(*answer);
            }
            apply(memberships_.joined(mgid, *answer, EventLoop::now()));
            return;
        }
        ++(answer.error().unanswered ? joins_.unanswered : joins_.refused);
        log::debug("{}: cannot join {}: {}", attachment_.name, mgid, answer.error().message);
        apply(answer.error().unanswered ? memberships_.unanswered(mgid, EventLoop::now())
                                        : memberships_.refused(mgid, EventLoop::now()));
        if (mgid == broadcast_) {
            watcher_.on_broadcast_failed(answer.error());
        }
    };
    attachment_.administrator->join({entry_, join.mgid, attachment_.pkey, join.state},
                                    attachment_.lifetime.guard(on_answer));
}

void Groups::leave(const Memberships::Leave& leave) {
    const auto on_answer = [this, mgid = leave.mgid](const Result<>& answer) {
        apply(answer ? memberships_.left(mgid, EventLoop::now()) : memberships_.unanswered(mgid, EventLoop::now()));
    };
    attachment_.administrator->leave({entry_, leave.mgid, attachment_.pkey, leave.state},
                                     attachment_.lifetime.guard(on_answer));
}

void Groups::publish(const Gid& mgid, const GroupRecord& record) const {
    auto group = std::make_unique<Group>();
    if (mgid == broadcast_ && paths_.has_peers()) {
        group->endpoints = paths_.make_peer_endpoints(entry_);
    } else if (auto endpoint = attachment_.make_endpoint(record.destination, multicast_qpn, record.mtu)) {
        group->endpoints.push_back(std::move(endpoint));
    }
    if (attachment_.services.tables.groups.take_use(destination(mgid))) {
        group->use.set();  // the one that it replaces had been used
    }
    attachment_.services.tables.groups.publish(destination(mgid), std::move(group));
    attachment_.services.channel.settle(destination(mgid));
}

}  // namespace isthmus
