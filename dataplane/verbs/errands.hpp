// Calls into the kernel about one peer. On RoCE each may wait a second for ARP or ND, so they run on threads of their
// own. Those for one peer keep their order, and a silent peer keeps only one thread busy.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include <isthmus/types.hpp>

namespace isthmus::verbs {

class Errands {
public:
    static constexpr std::size_t most_threads = 8;

    /// The rest of an errand's work, for the control thread. It may be empty.
    using Sequel = std::function<void()>;
    using Errand = std::function<Sequel(std::size_t thread)>;
    using Peer = std::pair<Gid, Lid>;

    Errands() = default;
    Errands(const Errands&) = delete;
    Errands& operator=(const Errands&) = delete;
    ~Errands() { finish(); }

    void submit(const Peer& peer, Errand errand);
    std::size_t waiting_for(const Peer& peer);
    void run_sequels();
    /// Forgets those that have not begun, and all sequels. False while one is still running.
    bool cancel();
    /// The same, but it waits. Nothing runs afterwards.
    void finish();

private:
    void serve(std::size_t thread);

    std::vector<std::thread> threads_;
    std::mutex mutex_;
    std::condition_variable has_work_;
    std::map<Peer, std::deque<Errand>> waiting_;  // for each peer that is in line or being served
    std::deque<Peer> line_;
    std::vector<Sequel> sequels_;
    std::size_t busy_ = 0;
    bool ending_ = false;
};

}  // namespace isthmus::verbs
