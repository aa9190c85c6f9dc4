// Which connections need attention, their timers and their ends.
#include "dataplane/reliable/connection_set.hpp"

#include "dataplane/worker/worker.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

constexpr Duration timer_resolution = 250us;
// What has been acknowledged cannot be dropped, so a message that stops half-way ends its connection.
constexpr Duration longest_arrival = 30s;
constexpr Duration longest_crowded_arrival = 1s;  // while others may be waiting for its room
constexpr std::size_t jobs_for_control = 512;

}  // namespace

ConnectionSet::ConnectionSet(const FabricPort& port, const ReliableSettings& settings, rte_mempool* pool)
    : port_(port),
      pool_(pool),
      faults_(settings.faults),
      seed_(random_seed()),
      jobs_(jobs_for_control + (settings.ipoib_pairs != 0 ? ReliableSettings::queued_buffers : 0)) {
    for (Job& job : jobs_) {
        give_back(job);
    }
}

void ConnectionSet::begin(const Worker& worker) {
    if (std::exchange(cycles_, worker.now()) == worker.now()) {
        return;
    }
    const std::uint64_t per_microsecond = worker.cycles_in(1us);
    now_ = Instant{std::chrono::microseconds{worker.now() / per_microsecond} +
                   Duration{worker.now() % per_microsecond * 1000 / per_microsecond}};
}

void ConnectionSet::wake(SoftConnection& connection) {
    if (std::exchange(connection.is_ready, true)) {
        return;
    }
    connection.next_ready = nullptr;
    (first_ready_ == nullptr ? first_ready_ : last_ready_->next_ready) = &connection;
    last_ready_ = &connection;
    if (!connection.is_watched.load(std::memory_order_relaxed)) {
        connection.is_watched.store(true, std::memory_order_relaxed);
        connection.next_watched = std::exchange(watched_, &connection);
    }
}

// Each takes its turn, and goes to the back if it has more.
void ConnectionSet::send(Worker& worker, Burst<rte_mbuf*>& frames) {
    if (now_ >= next_look_) {
        next_look_ = now_ + timer_resolution;
        watch_over(worker);
    }
    const SoftConnection* const last = last_ready_;
    for (std::size_t turn = 0; first_ready_ != nullptr && !frames.full() && turn < Burst<Packet>::capacity; ++turn) {
        SoftConnection& connection = *std::exchange(first_ready_, first_ready_->next_ready);
        connection.is_ready = false;
        const bool has_reported = report(worker, connection);
        if (!serve(worker, connection, frames) || !has_reported) {
            wake(connection);
        }
        if (&connection == last) {
            break;
        }
    }
    worker.note_work(frames.size());
}

void ConnectionSet::watch_over(Worker& worker) {
    for (SoftConnection** link = &watched_; *link != nullptr;) {
        SoftConnection& connection = **link;
        const bool is_crowded = arriving_buffers_ > ReliableSettings::arriving_buffers / 8 * 7;
        const Duration patience = is_crowded ? longest_crowded_arrival : longest_arrival;
        if (connection.is_closed.load(std::memory_order_relaxed)) {
            discard(worker, connection);
        } else if (const auto failure = connection.failure ? std::nullopt : connection.requester.on_time(now_)) {
            fail(worker, connection, *failure);
        } else if (connection.arriving != nullptr && now_ - connection.arriving_since > patience) {
            fail(worker, connection, rc::Failure::abandoned_message);
        } else if (connection.requester.next_packet(now_)) {
            wake(connection);
        }
        connection.rate.on_time(now_);
        connection.rate_limit.store(static_cast<std::uint64_t>(connection.rate.limit()), std::memory_order_relaxed);
        if (connection.is_ready || !connection.requester.is_idle() || connection.arriving != nullptr ||
            connection.rate.is_limited()) {
            link = &connection.next_watched;
        } else {
            *link = connection.next_watched;
            connection.is_watched.store(false, std::memory_order_release);  // the last that we touch of it
        }
    }
}

void ConnectionSet::fail(Worker& worker, SoftConnection& connection, rc::Failure failure) {
    connection.failure = failure;
    connection.owes_last_news = true;
    discard(worker, connection);
    wake(connection);
}

void ConnectionSet::discard(Worker& worker, SoftConnection& connection) {
    while (auto* const job = static_cast<Job*>(connection.requester.take())) {
        worker.count_drop(Drop::connection_lost);
        give_back(*job);
    }
    connection.queued_buffers = 0;
    if (connection.arriving != nullptr) {
        worker.drop(std::exchange(connection.arriving, nullptr), Drop::connection_lost);
        arriving_buffers_ -= connection.buffers_for_a_message;
    }
}

Job* ConnectionSet::take_job() {
    return free_jobs_ == nullptr ? nullptr : std::exchange(free_jobs_, static_cast<Job*>(free_jobs_->next));
}

void ConnectionSet::give_back(Job& job) {
    rte_pktmbuf_free(job.mbuf);
    queued_buffers_ -= job.buffers;
    job = {};
    job.next = std::exchange(free_jobs_, &job);
}

// Their number is bounded by what the control thread has posted.
void ConnectionSet::add_result(SoftConnection& connection, Job& job, const WorkResult& result) {
    job.result = result;
    job.next = nullptr;
    Job* last = connection.results;
    while (last != nullptr && last->next != nullptr) {
        last = static_cast<Job*>(last->next);
    }
    if (last == nullptr) {
        connection.results = &job;
    } else {
        last->next = &job;
    }
}

bool ConnectionSet::report(Worker& worker, SoftConnection& connection) {
    const bool is_closed = connection.is_closed.load(std::memory_order_relaxed);
    const auto tell = [&](const Event& event) { return !worker.tell_control(EventClass::connection, event); };
    if (connection.owes_first_news && !is_closed && !tell(event::ConnectionChanged{&port_, {connection.qpn}})) {
        return false;
    }
    connection.owes_first_news = false;
    while (Job* const job = connection.results) {
        if (!is_closed) {
            if (job->result && job->mbuf == nullptr) {
                job->mbuf = rte_pktmbuf_alloc(worker.spare());
            }
            if (job->result && job->mbuf != nullptr &&
                reserve_headroom(job->mbuf, sizeof(WorkResult), worker.spare())) {
                store(push(job->mbuf, sizeof(WorkResult)), *std::exchange(job->result, std::nullopt));
            }
            if (job->result || !tell(event::WorkDone{job->mbuf, &port_, connection.qpn})) {
                return false;
            }
            job->mbuf = nullptr;
        }
        connection.results = static_cast<Job*>(job->next);
        give_back(*job);
    }
    connection.owes_last_news = connection.owes_last_news && !is_closed &&
                                !tell(event::ConnectionChanged{&port_, {connection.qpn, connection.failure}});
    return !connection.owes_last_news;
}

double ConnectionSet::draw() {
    return static_cast<double>(mix(mix(seed_, ++draws_), seed_) >> 11) * 0x1p-53;
}

bool ConnectionSet::is_lost(const rc::Header& header) {
    return happens(faults_.loss) || (header.kind == rc::Header::Kind::acknowledgement && happens(faults_.ack_loss));
}

}  // namespace isthmus
