#include "dataplane/verbs/shared_receives.hpp"

#include "dataplane/worker/worker.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {

Result<> SharedReceives::open(const SharedHardware& hardware, const MemoryKeys& keys) {
    queue_ = hardware.receives();
    completions_ = hardware.received();
    keys_ = MemoryKeys::Cursor{keys};
    rows_.resize(hardware.capacity().receives);
    for (std::size_t index = 0; index < rows_.size(); ++index) {
        Row& row = rows_[index];
        row.request = {.wr_id = index, .sg_list = row.segments.data(), .num_sge = SharedHardware::scattered};
        if (!renew(row, row.buffers.size())) {
            return fail("the port's pool has too few buffers free for a shared receive queue");
        }
        if (const auto fault = post(&row.request)) {
            return fail("{}", to_string(*fault));
        }
    }
    return {};
}

void SharedReceives::discard() {
    for (Row& row : rows_) {
        rte_pktmbuf_free_bulk(row.buffers.data(), row.buffers.size());
    }
    rows_.clear();
}

bool SharedReceives::renew(Row& row, std::size_t count) {
    decltype(row.buffers) fresh;
    if (rte_pktmbuf_alloc_bulk(pool_, fresh.data(), count) != 0) [[unlikely]] {
        return false;
    }
    for (std::size_t i = 0; i < count; ++i) {
        const auto address = reinterpret_cast<std::uintptr_t>(data_of(fresh[i]));
        keys_.seek(address);
        row.buffers[i] = fresh[i];
        row.segments[i] = {address, segment_size, keys_.key()};
    }
    return true;
}

rte_mbuf* SharedReceives::take_message(Row& row, std::uint32_t size) {
    const std::size_t count = std::max<std::size_t>((size + segment_size - 1) / segment_size, 1);
    const auto filled = row.buffers;
    if (!renew(row, count)) [[unlikely]] {
        return nullptr;
    }
    for (std::size_t i = 0; i + 1 < count; ++i) {
        filled[i]->data_len = segment_size;
        filled[i]->next = filled[i + 1];
    }
    filled[count - 1]->data_len = size - (count - 1) * segment_size;
    filled[0]->pkt_len = size;
    filled[0]->nb_segs = count;
    rte_prefetch0(data_of(filled[0]));
    return filled[0];
}

std::optional<Drop> SharedReceives::accept(const ibv_wc& work, Burst<Completion>& completions) {
    PairState* const pair = index_.find({work.qp_num});
    if (work.status != IBV_WC_SUCCESS) [[unlikely]] {
        if (pair != nullptr) {
            news_.note_failure(*pair, failure_of_receive(work.status));
        }
        return work.status == IBV_WC_WR_FLUSH_ERR ? Drop::connection_lost : Drop::completion_error;
    }
    if (pair == nullptr || pair->has_ended()) [[unlikely]] {
        return Drop::not_connected;
    }
    if (!std::exchange(pair->has_received, true)) [[unlikely]] {
        news_.note_first_message(*pair);
    }
    // An empty Write with immediate data needs no access, and takes a receive.
    if (work.opcode != IBV_WC_RECV) [[unlikely]] {
        return Drop::unsupported_opcode;
    }
    if (work.byte_len > pair->largest_message) [[unlikely]] {
        return Drop::payload_too_long;
    }
    rte_mbuf* const message = take_message(rows_[work.wr_id], work.byte_len);
    if (message == nullptr) [[unlikely]] {
        return Drop::no_buffer;
    }
    (completions.add() = pair->arrival).mbuf = message;
    pair->received.add(1, work.byte_len);
    traffic_.add(1, work.byte_len);
    return std::nullopt;
}

std::optional<Fault> SharedReceives::poll(Worker& worker, Burst<Completion>& completions) {
    std::array<ibv_wc, burst_size> space;
    const int count = ibv_poll_cq(completions_, space.size(), space.data());
    if (count < 0) [[unlikely]] {
        return Fault{Fault::Kind::poll, EIO};
    }
    worker.note_received(count);
    ibv_recv_wr* chain = nullptr;
    for (const ibv_wc& work : std::span{space}.first(count)) {
        if (work.wr_id >= rows_.size()) [[unlikely]] {
            return Fault{Fault::Kind::poll, EPROTO};
        }
        if (const auto refusal = accept(work, completions)) [[unlikely]] {
            worker.count_drop(*refusal);
        }
        ibv_recv_wr& request = rows_[work.wr_id].request;
        request.next = std::exchange(chain, &request);
    }
    since_sweep_ += count;
    if (count < std::ssize(space) || since_sweep_ >= rows_.size()) {
        since_sweep_ = 0;
        Watermark::advance(sweeps_, 1);
    }
    return chain == nullptr ? std::nullopt : post(chain);
}

std::optional<Fault> SharedReceives::post(ibv_recv_wr* chain) {
    ibv_recv_wr* refused = nullptr;
    const int status = ibv_post_srq_recv(queue_, chain, &refused);
    return status == 0 ? std::nullopt : std::optional{Fault{Fault::Kind::post_receive, std::abs(status)}};
}

}  // namespace isthmus::verbs
