// The stand-in's work queues.
#include <algorithm>

#include "tests/unit/stand_in/adapter.hpp"

namespace isthmus::stand_in {
namespace {

void complete(ibv_cq* queue, const ibv_wc& completion) {
    auto& entries = static_cast<CompletionQueue*>(queue)->entries;
    if (Adapter::current().require(std::ssize(entries) < queue->cqe, "a completion queue has overflowed")) {
        entries.push_back(completion);
    }
}

void end_send(Pair& pair, ibv_wc_status status) {
    const ibv_send_wr& request = pair.sends[pair.executed++].request;
    if (status != IBV_WC_SUCCESS || (request.send_flags & IBV_SEND_SIGNALED) != 0) {
        complete(pair.send_cq, {.wr_id = request.wr_id, .status = status, .vendor_err = 0x51, .qp_num = pair.qp_num});
    }
}

void end_receive(Pair& pair, ibv_wc completion) {
    completion.wr_id = pair.receives.front().id;
    completion.qp_num = pair.qp_num;
    pair.receives.erase(pair.receives.begin());
    complete(pair.recv_cq, completion);
}

void end_message(Pair& pair, ibv_wc_status status, std::uint32_t size) {
    const std::uint64_t id = std::exchange(pair.begun, std::nullopt).value().id;
    complete(pair.recv_cq,
             {.wr_id = id, .status = status, .opcode = IBV_WC_RECV, .byte_len = size, .qp_num = pair.qp_num});
}

bool is_registered(const auto& pair, const ibv_sge& segment) {
    return std::ranges::any_of(Adapter::current().regions, [&](const ibv_mr* region) {
        const auto begin = reinterpret_cast<std::uintptr_t>(region->addr);
        return region->pd == pair.pd && region->lkey == segment.lkey && begin <= segment.addr &&
               segment.addr + segment.length <= begin + region->length;
    });
}

Bytes bytes_in(const ibv_sge& segment) {
    return {std::bit_cast<const std::uint8_t*>(segment.addr), segment.length};
}

bool is_due(std::optional<unsigned>& countdown) {
    const bool due = countdown == 0U;
    countdown = countdown && !due ? std::optional{*countdown - 1} : std::nullopt;
    return due;
}

int take_send(Adapter& adapter, Pair& pair, const ibv_send_wr& request) {
    if (is_due(adapter.refuses_send_after) ||
        !adapter.require(pair.state >= IBV_QPS_RTS, "a send before the queue pair is ready") ||
        !adapter.require(pair.sends.size() < pair.capacity.max_send_wr, "the send queue has overflowed") ||
        !adapter.require(request.num_sge <= static_cast<int>(pair.capacity.max_send_sge), "too many segments") ||
        !adapter.require(request.opcode == IBV_WR_SEND, "not a send") ||
        !adapter.require(pair.qp_type == IBV_QPT_RC || request.wr.ud.ah->pd == pair.pd,
                         "an address handle of another protection domain")) {
        return ENOMEM;
    }
    Pair::Send send{request};
    std::ranges::copy_n(request.sg_list, request.num_sge, send.segments.begin());
    std::size_t size = 0;
    for (const ibv_sge& segment : std::span{send.segments}.first(request.num_sge)) {
        adapter.require(segment.length != 0, "a segment of length zero, which means 2 GiB");
        if ((request.send_flags & IBV_SEND_INLINE) == 0) {
            adapter.require(is_registered(pair, segment), "a send from outside its key's region");
        } else if (adapter.require(size + segment.length <= pair.capacity.max_inline_data, "too much to inline")) {
            std::ranges::copy(bytes_in(segment), &send.inlined.at(size));
        } else {
            return ENOMEM;
        }
        size += segment.length;
    }
    adapter.require(pair.qp_type == IBV_QPT_RC || size <= 128U << adapter.port.active_mtu,
                    "a datagram longer than the MTU");
    pair.sends.push_back(send);
    return 0;
}

int take_receive(Adapter& adapter, Pair& pair, const ibv_recv_wr& request) {
    const std::size_t unpolled = static_cast<CompletionQueue*>(pair.recv_cq)->entries.size();
    if (is_due(adapter.refuses_receive_after) ||
        !adapter.require(pair.state != IBV_QPS_RESET, "a receive in the reset state") ||
        !adapter.require(pair.receives.size() + unpolled < pair.capacity.max_recv_wr, "too many receives") ||
        !adapter.require(request.num_sge == 1 && is_registered(pair, *request.sg_list), "a receive without its key")) {
        return ENOMEM;
    }
    pair.receives.push_back({request.wr_id, *request.sg_list});
    return 0;
}

template <class Request, int (*Take)(Adapter&, Pair&, const Request&)>
int post(ibv_qp* queue_pair, Request* request, Request** refused) {
    Adapter& adapter = Adapter::current();
    const std::scoped_lock lock{adapter.mutex};
    Pair& pair = *static_cast<Pair*>(queue_pair);
    adapter.doorbells += std::is_same_v<Request, ibv_send_wr> ? 1 : 0;
    int status = 0;
    for (; request != nullptr && status == 0; request = request->next) {
        *refused = request;
        status = Take(adapter, pair, *request);
    }
    flush(pair);
    return status;
}

int post_shared(ibv_srq* shared, ibv_recv_wr* request, ibv_recv_wr** refused) {
    Adapter& adapter = Adapter::current();
    const std::scoped_lock lock{adapter.mutex};
    auto& queue = *static_cast<SharedQueue*>(shared);
    for (; request != nullptr; request = request->next) {
        *refused = request;
        const std::span segments{request->sg_list, static_cast<std::size_t>(request->num_sge)};
        const auto has_key = [&](const ibv_sge& segment) { return is_registered(queue, segment); };
        if (is_due(adapter.refuses_receive_after) ||
            !adapter.require(queue.receives.size() < queue.capacity.max_wr, "too many shared receives") ||
            !adapter.require(segments.size() <= queue.capacity.max_sge, "too many segments") ||
            !adapter.require(std::ranges::all_of(segments, has_key), "a receive without its key")) {
            return ENOMEM;
        }
        queue.receives.push_back({request->wr_id});
        std::ranges::copy(segments, queue.receives.back().segments.begin());
    }
    return 0;
}

void retire_sends(Pair& pair, std::uint64_t last) {
    const auto found = std::ranges::find(pair.sends, last, [](const Pair::Send& send) { return send.request.wr_id; });
    if (found != pair.sends.end()) {
        pair.executed -= found + 1 - pair.sends.begin();
        pair.sends.erase(pair.sends.begin(), found + 1);
    }
}

int poll(ibv_cq* queue, int room, ibv_wc* completions) {
    Adapter& adapter = Adapter::current();
    const std::scoped_lock lock{adapter.mutex};
    if (queue == adapter.unreadable) {
        adapter.unreadable = nullptr;
        return -2;
    }
    auto& entries = static_cast<CompletionQueue*>(queue)->entries;
    const int count = std::min(room, static_cast<int>(entries.size()));
    std::ranges::copy_n(entries.begin(), count, completions);
    entries.erase(entries.begin(), entries.begin() + count);
    for (Pair* pair : adapter.pairs) {
        for (const ibv_wc& completion : std::span{completions, pair->send_cq == queue ? count : 0UL}) {
            if (completion.qp_num == pair->qp_num) {
                retire_sends(*pair, completion.wr_id);
            }
        }
    }
    return count;
}

Datagram read(const Pair& pair, const Pair::Send& send) {
    const auto& to = send.request.wr.ud;
    const bool is_reliable = pair.qp_type == IBV_QPT_RC;
    Datagram datagram{pair.qp_num,
                      is_reliable ? pair.connection.dest_qp_num : to.remote_qpn,
                      to.remote_qkey,
                      is_reliable ? pair.connection.ah_attr : static_cast<const AddressHandle*>(to.ah)->attributes,
                      send.request.send_flags,
                      {send.segments.begin(), send.segments.begin() + send.request.num_sge}};
    const bool is_inlined = (datagram.flags & IBV_SEND_INLINE) != 0;
    for (const ibv_sge& segment : datagram.segments) {
        append(datagram.payload,
               is_inlined ? Bytes{send.inlined}.subspan(datagram.payload.size(), segment.length) : bytes_in(segment));
    }
    return datagram;
}

}  // namespace

void flush(Pair& pair) {
    while (pair.state >= IBV_QPS_SQE && pair.executed < pair.sends.size()) {
        end_send(pair, IBV_WC_WR_FLUSH_ERR);
    }
    while (pair.state == IBV_QPS_ERR && !pair.receives.empty()) {
        end_receive(pair, {.status = IBV_WC_WR_FLUSH_ERR});
    }
    if (pair.state == IBV_QPS_ERR && pair.begun) {
        end_message(pair, IBV_WC_WR_FLUSH_ERR, 0);
    }
}

ibv_context_ops strict_data_path() {
    return {.poll_cq = poll,
            .post_srq_recv = post_shared,
            .post_send = post<ibv_send_wr, take_send>,
            .post_recv = post<ibv_recv_wr, take_receive>};
}

std::vector<Datagram> Adapter::transmit(std::size_t most) {
    const std::scoped_lock lock{mutex};
    std::vector<Datagram> sent;
    for (Pair* pair : pairs) {
        for (std::size_t count = 0; count < most && pair->executed < pair->sends.size(); ++count) {
            sent.push_back(read(*pair, pair->sends[pair->executed]));
            end_send(*pair, IBV_WC_SUCCESS);
        }
    }
    return sent;
}

const std::uint8_t* Adapter::deliver(Pair& pair, Bytes header, Bytes payload, ibv_wc completion) {
    const std::scoped_lock lock{mutex};
    completion.byte_len = header_area_size + payload.size();
    if (pair.state < IBV_QPS_RTR || pair.receives.empty() ||
        !require(completion.byte_len <= pair.receives.front().segment.length, "a receive too short for the MTU")) {
        return nullptr;
    }
    auto* const place = std::bit_cast<std::uint8_t*>(pair.receives.front().segment.addr) + header_area_size;
    std::ranges::copy(header, place - header.size());
    std::ranges::copy(payload, place);
    completion.opcode = IBV_WC_RECV;
    completion.wc_flags = header.empty() ? 0 : IBV_WC_GRH;
    end_receive(pair, completion);
    return place;
}

void Adapter::begin_message(Pair& pair) {
    const std::scoped_lock lock{mutex};
    if (auto& receives = static_cast<SharedQueue*>(pair.srq)->receives; !pair.begun) {
        pair.begun = receives.at(0);
        receives.erase(receives.begin());
    }
}

const std::uint8_t* Adapter::deliver_message(Pair& pair, Bytes payload) {
    begin_message(pair);
    const std::scoped_lock lock{mutex};
    const auto segments = pair.begun.value().segments;
    Bytes rest = payload;
    for (const ibv_sge& segment : segments) {
        const Bytes piece = rest.first(std::min<std::size_t>(rest.size(), segment.length));
        std::ranges::copy(piece, std::bit_cast<std::uint8_t*>(segment.addr));
        rest = rest.subspan(piece.size());
    }
    end_message(pair, rest.empty() ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR, payload.size());
    pair.state = rest.empty() ? pair.state : IBV_QPS_ERR;
    return std::bit_cast<const std::uint8_t*>(segments.front().addr);
}

void Adapter::fail_send(Pair& pair, ibv_wc_status status) {
    const std::scoped_lock lock{mutex};
    if (pair.executed < pair.sends.size()) {
        end_send(pair, status);
        pair.state = pair.qp_type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE;
        flush(pair);
    }
}

void Adapter::fail_receive(Pair& pair, ibv_wc_status status) {
    const std::scoped_lock lock{mutex};
    if (!pair.receives.empty()) {
        end_receive(pair, {.status = status});
        pair.state = IBV_QPS_ERR;
        flush(pair);
    }
}

void Adapter::raise(ibv_event_type type, Pair* pair) {
    const std::scoped_lock lock{mutex};
    ibv_async_event& event = events.emplace_back(ibv_async_event{.event_type = type});
    if (pair == nullptr) {
        event.element.port_num = 1;
        return;
    }
    event.element.qp = pair;
    pair->state = pair->state == IBV_QPS_RESET ? IBV_QPS_RESET : IBV_QPS_ERR;
    flush(*pair);
}

}  // namespace isthmus::stand_in
