// The management datagrams of subnet administration (InfiniBand volume 1, chapter 15). Every answer fits one MAD.
#pragma once

#include "lib/ib/management.hpp"
#include "lib/sa/records.hpp"

namespace isthmus::sa {

enum class Status : std::uint16_t {
    good = 0,
    busy = 0x0001,
    redirect = 0x0002,
    no_resources = 0x0100,
    invalid_request = 0x0200,
    no_records = 0x0300,
    too_many_records = 0x0400,
    invalid_gid = 0x0500,
    insufficient_components = 0x0600,
    denied = 0x0700,
};

inline Status status_of(const Mad& answer) {
    return Status{answer.status.value()};
}

// Requests, still without a transaction ID. `port` is our own GID.

Mad ask_capabilities();
/// `traffic_class` is the broadcast group's, if that is known.
Mad ask_path(const Gid& port, const PathQuery& query, std::optional<std::uint8_t> traffic_class);
Mad ask_group(const Gid& mgid);
Mad ask_membership(const Gid& port, const Gid& mgid);
/// Only with `model`, whose parameters it copies, can a join create the group.
Mad join(const Gid& port, const MemberRequest& request, const std::optional<GroupRecord>& model);
Mad leave(const Gid& port, const MemberRequest& request);

bool is_answer(const Mad& mad);
/// Whether it is the right kind of answer and, if it reports success, holds a usable record of what was asked for.
bool answers(const Mad& answer, const Mad& request);

// From good answers.

bool supports_send_only_joins(const Mad& answer);
PathRecord path_in(const Mad& answer, GidIndex entry);
GroupRecord group_in(const Mad& answer, GidIndex entry);

}  // namespace isthmus::sa
