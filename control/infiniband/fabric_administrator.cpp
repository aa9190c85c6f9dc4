#include "control/infiniband/fabric_administrator.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {

using enum SaSession::Priority;

namespace {

constexpr Duration orphan_retry_interval = std::chrono::seconds{2};

MemberRequest as_full_member(MemberRequest request) {
    request.state = JoinState::full_member;
    return request;
}

}  // namespace

FabricAdministrator::FabricAdministrator(EventLoop& loop, Reclaimer* workers, const std::string& port_name,
                                         FabricPort& port, GidIndex entry, std::function<void()> on_loss)
    : loop_(loop),
      port_(port),
      on_loss_(std::move(on_loss)),
      session_(loop_, port_name, port, entry, [this] { recover(); }),
      audit_(loop_, session_,
             [this, port_name] {
                 log::warning(
                     "port {}: the subnet administrator has lost a membership, as after a restart{}; joining again",
                     port_name, port_.shares_memberships() ? " or when the kernel's interface leaves a group" : "");
                 recover();
             }),
      orphan_timer_(loop_, [this] { retry_orphans(); }),
      leaves_(loop_, workers) {}

void FabricAdministrator::query_path(const PathQuery& query, Answer<PathRecord> answer) {
    if (const Result<> usable = check_usable(query.pkey); !usable) {
        fail_soon(std::move(answer), usable.error());
        return;
    }
    const auto link = broadcast_group(query.pkey);
    const auto traffic_class = link ? std::optional{link->destination.traffic_class} : std::nullopt;
    session_.ask(sa::ask_path(session_.port().gid, query, traffic_class), bulk,
                 [query, answer = std::move(answer)](const Result<Mad>& result) {
                     answer(result.and_then([&](const Mad& mad) -> Result<PathRecord> {
                         if (sa::status_of(mad) != sa::Status::good) {
                             return tl::unexpected(sa::explain_path(sa::status_of(mad), query));
                         }
                         return sa::path_in(mad, query.entry);
                     }));
                 });
}

void FabricAdministrator::query_group(const MemberRequest& request, Answer<GroupRecord> answer) {
    if (const Result<> usable = check_usable(request.pkey); !usable) {
        fail_soon(std::move(answer), usable.error());
        return;
    }
    session_.ask(sa::ask_group(request.mgid), urgent, [request, answer = std::move(answer)](const Result<Mad>& result) {
        answer(result.and_then([&](const Mad& mad) -> Result<GroupRecord> {
            if (sa::status_of(mad) != sa::Status::good) {
                return fail("group {}: {}", request.mgid, sa::explain(sa::status_of(mad)).message);
            }
            return sa::group_in(mad, request.entry);
        }));
    });
}

template <class T>
SubnetAdministrator::Answer<T> FabricAdministrator::counted(const MemberRequest& request, Answer<T> answer) {
    const std::uint16_t number = pkey_in(request.mgid).partition();
    ++partitions_[number].open_requests;
    return [this, number, answer = std::move(answer)](const Result<T>& result) {
        answer(result);
        --partitions_[number].open_requests;
        clear_partition(number);
    };
}

// The broadcast group is the subnet manager's to create. Every other is created in its image (RFC 4391 section 5).
void FabricAdministrator::join(const MemberRequest& request, Answer<GroupRecord> answer) {
    if (Partition& partition = partitions_[request.pkey.partition()]; partition.phase != Partition::Phase::in_use) {
        partition.waiting_joins.emplace_back([this, request, answer] { join(request, answer); });
        return;
    }
    const bool is_broadcast = request.mgid == broadcast_mgid(request.pkey);
    const auto model = is_broadcast ? std::nullopt : broadcast_group(request.pkey);
    Result<> usable = check_usable(request.pkey);
    if (usable && !is_broadcast && !model) {
        usable = fail("the broadcast group is not joined");
    }
    if (!usable) {
        fail_soon(std::move(answer), usable.error());
        return;
    }
    const MemberRequest asked = send_only_joins_ ? request : as_full_member(request);
    const bool is_substitute = asked.state != request.state;
    audit_.joining(asked.mgid, asked.state, is_substitute);
    session_.ask(sa::join(session_.port().gid, asked, model), urgent,
                 [this, asked, is_substitute, answer = counted(asked, std::move(answer))](const Result<Mad>& mad) {
                     leaves_.on_join_ended();
                     if (!mad) {
                         answer(failure_of(mad));
                     } else if (sa::status_of(*mad) == sa::Status::good) {
                         on_joined(asked, *mad, answer);
                     } else {
                         audit_.refused(asked.mgid, asked.state, is_substitute);
                         on_refused(asked, sa::status_of(*mad), answer);
                     }
                 });
}

// The joins may have gone to several managers, of which only some have send-only memberships.
void FabricAdministrator::leave(const MemberRequest& request, Answer<void> answer) {
    if (request.state == JoinState::full_member || (send_only_joins_ && !audit_.has_substitute(request.mgid))) {
        give_up(request, std::move(answer));
    } else if (!audit_.may_hold(request.mgid, request.state)) {
        give_up(as_full_member(request), std::move(answer));
    } else {
        give_up(request, [this, request, answer = std::move(answer)](const Result<>& left) {
            left ? give_up(as_full_member(request), answer) : answer(left);
        });
    }
}

// A refusal means that it was not held, which is as good.
void FabricAdministrator::give_up(const MemberRequest& asked, Answer<void> answer) {
    audit_.leaving(asked.mgid);
    // The administrator counts no references, so a Delete would take the group from the kernel's interface too.
    if (port_.shares_memberships()) {
        audit_.not_held(asked.mgid, asked.state);
        loop_.post([answer = std::move(answer)] { answer({}); });
        return;
    }
    const auto on_answer = [this, asked, answer = counted(asked, std::move(answer))](const Result<Mad>& mad) {
        answer(mad.map([&](const Mad& /*either way*/) { audit_.not_held(asked.mgid, asked.state); }));
    };
    leaves_.add([this, asked, on_answer] { session_.ask(sa::leave(session_.port().gid, asked), urgent, on_answer); });
}

void FabricAdministrator::abandon(Pkey pkey) {
    Partition& partition = partitions_[pkey.partition()];
    partition.phase = Partition::Phase::awaiting_answers;
    partition.waiting_joins.clear();
    audit_.orphan(pkey);
    clear_partition(pkey.partition());
    orphan_timer_.fire_in(orphan_retry_interval);
}

// A leave gets no answer while the administrator is away, or if the port changes meanwhile.
void FabricAdministrator::retry_orphans() {
    if (closed_ || !audit_.has_orphans()) {
        return;
    }
    for (auto& [number, partition] : partitions_) {
        if (partition.phase == Partition::Phase::in_use && !audit_.orphans({number}).empty()) {
            partition.phase = Partition::Phase::awaiting_answers;
            clear_partition(number);
        }
    }
    orphan_timer_.fire_in(orphan_retry_interval);
}

void FabricAdministrator::clear_partition(std::uint16_t number) {
    Partition& partition = partitions_[number];
    if (partition.open_requests == 0 && partition.phase == Partition::Phase::awaiting_answers) {
        partition.phase = Partition::Phase::leaving_orphans;
        for (const MemberRequest& membership : audit_.orphans({number})) {
            give_up(membership, [](const Result<>& /*left or not*/) {});
        }
    }
    if (partition.open_requests == 0) {
        partition.phase = Partition::Phase::in_use;
        for (const auto& waiting_join : std::exchange(partition.waiting_joins, {})) {
            waiting_join();
        }
    }
}

void FabricAdministrator::on_port_event(PortEvent event) {
    const std::vector<Pkey> before = session_.port().pkeys;
    session_.update_port();
    const auto is_gone = [&](Pkey pkey) { return pkey.is_valid() && !session_.port().find_pkey(pkey); };
    if (event == PortEvent::pkey_change && std::ranges::none_of(before, is_gone)) {
        return;
    }
    session_.abort();
    ask_capabilities();
}

void FabricAdministrator::recover() {
    ask_capabilities();
    on_loss_();
}

void FabricAdministrator::ask_capabilities() {
    is_asking_capabilities_ = true;
    session_.ask(sa::ask_capabilities(), urgent, [this](const Result<Mad>& mad) {
        is_asking_capabilities_ = false;
        if (mad && sa::status_of(*mad) == sa::Status::good) {
            send_only_joins_ = sa::supports_send_only_joins(*mad);
        }
    });
}

void FabricAdministrator::close() {
    closed_ = true;
    leaves_.hurry();
    session_.abort();
    for (const MemberRequest& membership : audit_.memberships()) {
        give_up(membership, [](const Result<>& /*nothing more can be done*/) {});
    }
}

Result<> FabricAdministrator::check_usable(Pkey pkey) const {
    if (closed_) {
        return tl::unexpected(Error{"the gateway is stopping", true});
    }
    return sa::check_active(session_.port()).and_then([&] {
        return sa::check_partition(pkey, session_.port()).map([](Pkey /*found*/) {});
    });
}

std::optional<GroupRecord> FabricAdministrator::broadcast_group(Pkey pkey) const {
    const auto known = broadcast_groups_.find(broadcast_mgid(pkey));
    return known == broadcast_groups_.end() ? std::nullopt : std::optional{known->second};
}

// The port may carry less than the manager believes: an ib-lab port's `mtu` is its own affair.
void FabricAdministrator::on_joined(const MemberRequest& request, const Mad& mad, const Answer<GroupRecord>& answer) {
    const GroupRecord group = sa::group_in(mad, request.entry);
    if (const Result<> fit = sa::check_fit(group, session_.port()); !fit) {
        give_up(request, [answer, fit](const Result<>& /*left or not*/) { answer(failure_of(fit)); });
        return;
    }
    audit_.joined(request.mgid, group.destination.lid);
    if (request.mgid == broadcast_mgid(request.pkey)) {
        broadcast_groups_[request.mgid] = group;
    }
    answer(group);
}

// One status stands for many causes, so a look at the group has to tell them apart.
void FabricAdministrator::on_refused(const MemberRequest& request, sa::Status status,
                                     const Answer<GroupRecord>& answer) {
    if (request.state == JoinState::send_only_full_member && !is_asking_capabilities_) {
        ask_capabilities();  // the last answer may have been lost, or another manager's
    }
    if (request.mgid != broadcast_mgid(request.pkey)) {
        answer(tl::unexpected(sa::explain(status)));
        return;
    }
    session_.ask(sa::ask_group(request.mgid), urgent, [this, request, status, answer](const Result<Mad>& group) {
        answer(tl::unexpected(group ? sa::explain_broadcast_join(status, request, *group, session_.port())
                                    : group.error()));
    });
}

}  // namespace isthmus
