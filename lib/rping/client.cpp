#include "lib/rping/client.hpp"

#include <algorithm>
#include <random>

#include "lib/base/format.hpp"

namespace isthmus::rping {
namespace {

constexpr std::uint64_t source_address = 0x100000;
constexpr std::uint64_t sink_address = 0x200000;
constexpr std::uint8_t unwritten = 0xff;  // never in the data

// A stock server prints the data as a C string, and returns it only up to the first zero. Random letters show a packet
// that lands in the wrong place, which a repeating pattern could hide.
void fill_with_text(MutableBytes bytes, std::uint64_t seed) {
    std::mt19937_64 random{seed};
    std::uint64_t bits = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        bits = at % 16 == 0 ? random() : bits >> 4;
        bytes[at] = 'a' + (bits & 0xf);
    }
    bytes.back() = 0;
}

}  // namespace

Client::Client(std::uint64_t count, std::uint32_t size, std::uint64_t seed)
    : count_(count),
      seed_(seed),
      source_(std::make_shared<rc::MemoryRegion>(rc::MemoryRegion{.address = source_address,
                                                                  .key = static_cast<std::uint32_t>(seed) | 1U,
                                                                  .is_readable = true,
                                                                  .bytes = std::vector<std::uint8_t>(size)})),
      sink_(std::make_shared<rc::MemoryRegion>(rc::MemoryRegion{.address = sink_address,
                                                                .key = static_cast<std::uint32_t>(seed >> 32) & ~1U,
                                                                .is_writable = true,
                                                                .bytes = std::vector<std::uint8_t>(size)})) {}

Request Client::start(Instant now) {
    fill_with_text(source_->bytes, seed_ + completed());
    std::ranges::fill(sink_->bytes, unwritten);
    step_ = Step::read;
    began_ = now;
    return advertise(*source_);
}

Client::Next Client::on_message(Bytes message, Instant now) {
    if (message.size() != sizeof(Advertisement)) {
        return fail("the server sent {} bytes where rping sends {}; another service may have this port number",
                    message.size(), sizeof(Advertisement));
    }
    if (step_ == Step::acknowledgement) {
        return fail("the server sent a message out of turn");
    }
    if (step_ == Step::read) {
        step_ = Step::write;
        return advertise(*sink_);
    }
    step_ = Step::acknowledgement;
    return validate().and_then([&] { return end_iteration(now); });
}

Client::Next Client::on_acknowledged(Duration took, Instant now) {
    round_trips_.add(took);
    --open_sends_;
    return end_iteration(now);
}

std::string_view Client::awaited() const {
    constexpr std::array texts{"read the data", "write the data back", "acknowledge a Send"};
    return texts.at(static_cast<std::size_t>(step_));
}

Request Client::advertise(const rc::MemoryRegion& region) {
    advertisement_ = {region.address, region.key, static_cast<std::uint32_t>(region.bytes.size())};
    ++open_sends_;
    return {rc::Operation::send, bytes_of(advertisement_)};
}

Result<> Client::validate() const {
    if (source_->bytes == sink_->bytes) {
        return {};
    }
    const auto differing = std::ranges::mismatch(source_->bytes, sink_->bytes).in1;
    return fail("the data came back changed, first at byte {} of {}", differing - source_->bytes.begin(),
                source_->bytes.size());
}

// The server's Send may overtake its acknowledgement of ours. Waiting for both bounds the Sends that are open.
Client::Next Client::end_iteration(Instant now) {
    if (step_ != Step::acknowledgement || open_sends_ != 0) {
        return std::nullopt;
    }
    iterations_.add(now - began_);
    return is_done() ? std::nullopt : std::optional{start(now)};
}

}  // namespace isthmus::rping
