#pragma once

#include <functional>

#include "lib/base/result.hpp"
#include "lib/sa/records.hpp"

namespace isthmus {

/// Where IPoIB gets its paths and group memberships. Each request is answered exactly once, from the event loop.
class SubnetAdministrator {
public:
    template <class T>
    using Answer = std::function<void(const Result<T>&)>;

    virtual ~SubnetAdministrator() = default;

    virtual void query_path(const PathQuery& query, Answer<PathRecord> answer) = 0;
    /// Without joining it.
    virtual void query_group(const MemberRequest& request, Answer<GroupRecord> answer) = 0;
    virtual void join(const MemberRequest& request, Answer<GroupRecord> answer) = 0;
    virtual void leave(const MemberRequest& request, Answer<void> answer) = 0;
    /// The partition's link has gone: gives up all its memberships, before it joins anything for another. Its open
    /// requests may stay unanswered.
    virtual void abandon(Pkey pkey) = 0;
};

/// Who holds paths, as seen by whatever knows when they change. Without a GID, each call means all through the entry.
class PathHolder {
public:
    virtual bool holds_path(GidIndex entry, const std::optional<Gid>& gid) const = 0;
    /// Asks again. The old path is used until the answer comes.
    virtual void refresh_path(GidIndex entry, const std::optional<Gid>& gid) = 0;

protected:
    ~PathHolder() = default;
};

}  // namespace isthmus
