// Takes requests to reload, one after the other. The file is read on a thread of its own, as a large one takes seconds.
#pragma once

#include "control/blocking_calls.hpp"
#include "control/network.hpp"
#include "control/reload/report.hpp"

namespace isthmus {

class Gateway;

class Reloader {
public:
    using Answer = std::function<void(const ReloadReport&)>;

    /// Dry runs are not counted.
    struct Counts {
        std::uint64_t applied = 0;
        std::uint64_t failed = 0;
        bool last_has_failed = false;
    };

    /// `default_cpus` are those from before the threads were pinned.
    Reloader(EventLoop& loop, Gateway& gateway, config::Cpus default_cpus);

    /// Around each reload that is no dry run, whatever its outcome.
    std::function<void()> on_begin = [] {};
    std::function<void()> on_end = [] {};

    /// Answered from a reading that begins after this call. Those who wait together share one. `answer` may be empty.
    void request(bool dry_run, Answer answer);
    const Counts& counts() const { return counts_; }

private:
    struct Round {
        bool dry_run = false;
        std::vector<Answer> answers;
    };
    struct Reading {
        std::optional<config::Config> config;  // absent: the report says why
        Blueprint blueprint;
        ReloadReport report;
        std::optional<Network::Plan> plan;
    };

    void begin_next();
    /// On the thread. It reads only what the control thread does not change until the reading is back.
    Reading read() const;
    void on_read(std::shared_ptr<Reading> reading);
    void change_routes();
    void finish();

    Gateway& gateway_;
    config::Cpus default_cpus_;
    std::vector<Buffer> port_identities_;
    std::optional<Round> current_;
    std::shared_ptr<Reading> reading_;  // of that round
    Trigger slice_timer_;
    std::deque<Round> waiting_;  // one of dry runs, and one of the others
    Counts counts_;
    BlockingCalls reader_;
};

}  // namespace isthmus
