// The control thread's side of a queue pair: it knows what is wanted of it, and keeps bringing the adapter there,
// through errors, stalls, moved keys and a device that goes and comes back.
#pragma once

#include <map>

#include "dataplane/verbs/datagram_queues.hpp"
#include "dataplane/verbs/surroundings.hpp"
#include "lib/base/time.hpp"

namespace isthmus::verbs {

class SupervisedPair {
public:
    SupervisedPair(Surroundings surroundings, std::size_t owner, rte_mempool* pool);
    SupervisedPair(const SupervisedPair&) = delete;
    SupervisedPair& operator=(const SupervisedPair&) = delete;
    ~SupervisedPair() = default;

    /// The session outlives the next close(). The QPN is a new one.
    Result<> open(const Session& session, unsigned depth);
    /// Lets go of the adapter and of all buffers. False until the worker has stopped.
    bool close();

    /// What QueuePair offers. The port hands out a handle to it, and takes it back with release().
    std::unique_ptr<QueuePair> claim(std::uint32_t context);
    bool is_claimed() const { return context_.has_value(); }

    /// Does what is due. Fails if only opening the adapter again can help.
    Result<> maintain(Instant now);
    /// The adapter has put it into the error state.
    void note_error(std::string cause);
    /// The port's P_Key table or its address has changed.
    void follow_port();

    DatagramQueues& queues() { return queues_; }
    const DatagramQueues& queues() const { return queues_; }
    std::optional<HardwareQueue::Capacity> capacity() const;
    std::uint64_t restarts() const { return restarts_; }

private:
    class Handle;
    struct Attachment {
        unsigned users = 0;
        bool is_made = false;
        bool is_reported = false;  // its refusal
    };
    using Group = std::pair<Gid, Lid>;

    Result<> configure(const QueuePair::Attributes& attributes);
    void unconfigure();
    Result<std::unique_ptr<AddressHandle>> create_address_handle(const AddressVector& to, Qpn qpn);
    Result<> attach(const Group& group);
    void detach(const Group& group);
    void release();

    Result<> accept(const QueuePair::Attributes& attributes);
    void watch_sends(Instant now);
    Result<> stand_still(Instant now);
    Result<> start();
    /// `counted` of the sends have a drop reason already.
    void discard_buffers(std::size_t counted = 0);
    void retry_attachments();

    Surroundings surroundings_;
    DatagramQueues queues_;
    const Session* session_ = nullptr;
    std::optional<HardwareQueue> hardware_;
    Qpn qpn_;

    std::optional<std::uint32_t> context_;
    std::optional<QueuePair::Attributes> attributes_;
    std::optional<HardwareQueue::Keys> wanted_;
    std::optional<HardwareQueue::Keys> started_;
    std::map<Group, Attachment> attachments_;
    bool lacks_attachments_ = false;

    std::string error_;
    std::string reported_;
    Instant last_error_;
    unsigned errors_in_a_row_ = 0;
    std::uint64_t restarts_ = 0;
    Instant not_before_;
    Instant next_attachment_;
    std::uint64_t sends_seen_ = 0;
    std::optional<Instant> waiting_since_;
};

}  // namespace isthmus::verbs
