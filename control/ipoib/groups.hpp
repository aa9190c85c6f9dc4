// The multicast side of an IPoIB link, through one GID entry: carries out what the membership state machine decides.
#pragma once

#include "control/ipoib/paths.hpp"
#include "control/link/link.hpp"
#include "lib/ipoib/memberships.hpp"

namespace isthmus {

class Groups {
public:
    class BroadcastWatcher {
    public:
        /// Comes before anything is sent or attached with the record's parameters.
        virtual void on_broadcast_joined(const GroupRecord& record) = 0;
        virtual void on_broadcast_failed(const Error& cause) = 0;
        virtual void on_broadcast_lost() = 0;

    protected:
        ~BroadcastWatcher() = default;
    };

    struct Statistics {
        std::size_t groups = 0;  // joined or wanted
        // The outcomes of joins
        std::uint64_t joined = 0;
        std::uint64_t refused = 0;
        std::uint64_t unanswered = 0;
    };

    Groups(const Attachment& attachment, const Paths& paths, GidIndex entry, Duration send_only_time,
           BroadcastWatcher& watcher);

    void subscribe(const Gid& mgid);
    void unsubscribe(const Gid& mgid);
    void send(const Gid& mgid, EtherType type, Bytes packet) const;
    void on_miss(const Gid& mgid);
    void on_peer_change();
    void refresh();
    void remake_endpoints() const;

    GidIndex entry() const { return entry_; }
    Destination destination(const Gid& mgid) const { return Destination::group(attachment_.interface, entry_, mgid); }
    std::vector<GroupStatus> status() const;
    void add_to(Statistics& sum) const;

private:
    void apply(const Memberships::Actions& actions);
    void join(const Memberships::Join& join);
    void leave(const Memberships::Leave& leave);
    void publish(const Gid& mgid, const GroupRecord& record) const;

    const Attachment& attachment_;
    const Paths& paths_;
    GidIndex entry_;
    Gid broadcast_;
    BroadcastWatcher& watcher_;
    Memberships memberships_;
    Statistics joins_;
    Trigger timer_;
};

}  // namespace isthmus
