// IP groups that the kernel is to report and receive. An attachment alone tells no switch anything.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"
#include "lib/net/address.hpp"

namespace isthmus {

class KernelMemberships {
public:
    /// An interface's index, and the group.
    using Membership = std::pair<unsigned, IpAddress>;

    /// Joins and leaves until it holds these. Fails with the first that the kernel refuses, and holds the others.
    Result<> hold(const std::set<Membership>& wanted);

private:
    Result<> join(const Membership& membership);

    std::map<Membership, std::shared_ptr<Descriptor>> held_;
    std::map<Family, std::weak_ptr<Descriptor>> newest_;
};

}  // namespace isthmus
