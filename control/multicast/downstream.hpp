// The router's side of IGMP and MLD on one interface: carries out what the queriers and the listeners' table decide.
#pragma once

#include "control/config/multicast_forwarding.hpp"
#include "control/ip/interface.hpp"
#include "lib/multicast/listeners.hpp"
#include "lib/multicast/querier.hpp"

namespace isthmus {

class Downstream {
public:
    using Options = config::MulticastProxy::Options;

    class Watcher {
    public:
        virtual void on_listeners_change(InterfaceId interface, const IpAddress& group) = 0;
        /// forwards() has changed.
        virtual void on_election(InterfaceId interface) = 0;

    protected:
        ~Watcher() = default;
    };

    /// It may outlive the interface's link, if nothing more is asked of it.
    Downstream(EventLoop& loop, const Interface& interface, Watcher& watcher);

    void configure(const Options& options);
    /// Starts or stops the queriers, as the link and its addresses allow. One that stands by only listens.
    void follow_interface(bool stands_by);
    /// Resigns. The watcher hears nothing more.
    void close();

    void on_query(const IpAddress& source, const GroupQuery& query);
    /// Returns why it was of no use, or not all of it.
    std::optional<Drop> on_report(const IpPacket& packet);

    bool forwards(Family family) const;
    const Options& options() const { return options_; }
    const Querier& querier(Family family) const { return queriers_.at(static_cast<std::size_t>(family)); }
    const Listeners& listeners() const { return listeners_; }
    std::uint64_t reports_taken() const { return reports_taken_; }
    std::uint64_t queries_sent() const { return queries_sent_; }

private:
    Querier& querier_of(Family family) { return queriers_.at(static_cast<std::size_t>(family)); }
    bool can_speak(Family family) const;
    void stop(Family family);
    bool is_neighbor(const IpAddress& source) const;
    bool pay_for(const IpPacket& report, Instant now);
    void send(const GroupQuery& query, Family family);
    /// Sends what is due, and tells the watcher what has changed.
    void advance();
    void note_election(Family family);

    const Interface& interface_;
    Watcher& watcher_;
    Options options_;
    std::array<Querier, 2> queriers_;         // by Family
    std::array<Querier::State, 2> states_{};  // as last told
    Listeners listeners_;
    Instant reports_paid_until_;
    std::uint64_t reports_taken_ = 0;
    std::uint64_t queries_sent_ = 0;
    Trigger timer_;
};

}  // namespace isthmus
