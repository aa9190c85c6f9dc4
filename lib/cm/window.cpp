#include "lib/cm/window.hpp"

namespace isthmus::cm {

void Window::add(const Peer& peer, Id id) {
    Lane& lane = lanes_[peer];
    lane.waiting.push_back(id);
    review(peer, lane);
}

void Window::remove(const Peer& peer, Id id) {
    const auto found = lanes_.find(peer);
    if (found == lanes_.end()) {
        return;
    }
    Lane& lane = found->second;
    if (std::erase(lane.unanswered, id) == 0) {
        if (const auto place = std::ranges::find(lane.waiting, id); place != lane.waiting.end()) {
            lane.waiting.erase(place);
        }
    }
    review(peer, lane);
}

std::optional<Id> Window::take(Instant now) {
    if (ready_.empty() || !pace_.admit(now)) {
        return std::nullopt;
    }
    const auto next = ready_.upper_bound(last_served_);
    last_served_ = next == ready_.end() ? *ready_.begin() : *next;
    Lane& lane = lanes_.at(last_served_);
    const Id id = lane.waiting.front();
    lane.waiting.pop_front();
    lane.unanswered.push_back(id);
    review(last_served_, lane);
    return id;
}

std::optional<Instant> Window::next_turn() const {
    return ready_.empty() ? std::nullopt : std::optional{pace_.next_turn()};
}

void Window::note_answer(const Peer& peer, Instant now) {
    if (const auto found = lanes_.find(peer); found != lanes_.end()) {
        found->second.last_answer = now;
    }
}

void Window::review(const Peer& peer, const Lane& lane) {
    if (!lane.waiting.empty() && lane.unanswered.size() < size) {
        ready_.insert(peer);
        return;
    }
    ready_.erase(peer);
    if (lane.unanswered.empty()) {
        lanes_.erase(peer);
    }
}

}  // namespace isthmus::cm
