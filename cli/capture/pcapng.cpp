#include "cli/capture/pcapng.hpp"

#include <endian.h>
#include <pcap/dlt.h>

#include "cli/decode/erf.hpp"

namespace isthmus::capture::pcapng {
namespace {

using decoder::ErfHeader;

enum class BlockType : std::uint32_t { interface = 1, statistics = 5, packet = 6, section = 0x0a0d0d0a };

// Each type of block numbers its own.
namespace option {
constexpr std::uint16_t end = 0;
constexpr std::uint16_t comment = 1;
constexpr std::uint16_t application = 4;
constexpr std::uint16_t name = 2;
constexpr std::uint16_t description = 3;
constexpr std::uint16_t time_resolution = 9;
constexpr std::uint16_t filter = 11;
constexpr std::uint16_t flags = 2;
constexpr std::uint16_t lost_before = 4;
constexpr std::uint16_t start_time = 2;
constexpr std::uint16_t end_time = 3;
constexpr std::uint16_t lost = 5;  // isb_ifdrop, the one that Wireshark shows
constexpr std::uint16_t accepted = 6;
constexpr std::uint16_t delivered = 8;
}  // namespace option

/// In this machine's byte order, which the section's magic number tells.
Bytes native(const auto& field) {
    return {reinterpret_cast<const std::uint8_t*>(&field), sizeof field};
}

class Block {
public:
    Block(Buffer& file, BlockType type) : file_(file), start_(file.size()) { add(type, std::uint32_t{0}); }

    void add(const auto&... fields) { (append(file_, native(fields)), ...); }
    void add_padded(Bytes bytes) {
        append(file_, bytes);
        file_.resize(file_.size() + (start_ - file_.size()) % 4);
    }
    /// One that is empty, or too long, is left out.
    void add_option(std::uint16_t code, Bytes value) {
        if (!value.empty() && value.size() <= UINT16_MAX) {
            add(code, static_cast<std::uint16_t>(value.size()));
            add_padded(value);
        }
    }
    void add_text(std::uint16_t code, std::string_view text) {
        add_option(code, {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()});
    }
    void finish() {
        add(option::end, std::uint16_t{0});
        const auto size = static_cast<std::uint32_t>(file_.size() - start_ + sizeof(std::uint32_t));
        add(size);
        store(&file_[start_ + sizeof(BlockType)], size);
    }

private:
    Buffer& file_;
    std::size_t start_;
};

std::array<std::uint32_t, 2> halves_of(std::int64_t time) {
    return {static_cast<std::uint32_t>(time >> 32), static_cast<std::uint32_t>(time)};
}

std::uint32_t wrapping_of(DataLink link_type) {
    return link_type == DataLink::infiniband ? sizeof(ErfHeader) : 0;
}

ErfHeader erf_header_of(const Entry& entry) {
    constexpr std::uint64_t second = 1'000'000'000;
    const auto time = static_cast<std::uint64_t>(entry.time);
    const std::uint64_t fixed_point = htole64((time / second << 32) + ((time % second << 32) + second / 2) / second);
    return {.timestamp = std::bit_cast<Be64>(fixed_point),
            .extension_and_type = static_cast<std::uint8_t>(ErfHeader::Type::infiniband),
            .flags = ErfHeader::varying_length,
            .record_length = static_cast<std::uint16_t>(sizeof(ErfHeader) + entry.bytes.size()),
            .wire_length = static_cast<std::uint16_t>(entry.wire_size)};
}

}  // namespace

void add_heading(Buffer& file, const Heading& heading) {
    constexpr std::uint32_t magic = 0x1a2b3c4d;
    constexpr std::array<std::uint16_t, 2> version{1, 0};
    constexpr std::int64_t unknown_length = -1;
    Block section{file, BlockType::section};
    section.add(magic, version, unknown_length);
    section.add_text(option::application, heading.application);
    section.finish();

    constexpr std::uint8_t nanoseconds = 9;
    const std::uint32_t wrapping = wrapping_of(heading.link_type);
    const std::uint16_t link_type = wrapping != 0 ? DLT_ERF : static_cast<std::uint16_t>(heading.link_type);
    Block interface{file, BlockType::interface};
    interface.add(link_type, std::uint16_t{0}, std::min(heading.snap + wrapping, longest_snap));
    interface.add_text(option::name, heading.name);
    interface.add_text(option::description, heading.description);
    interface.add_option(option::time_resolution, native(nanoseconds));
    interface.add_text(option::filter, heading.filter.empty() ? "" : '\0' + heading.filter);  // 0: it is an expression
    interface.finish();
}

void add_packet(Buffer& file, DataLink link_type, const Entry& entry) {
    const std::uint32_t wrapping = wrapping_of(link_type);
    Block packet{file, BlockType::packet};
    packet.add(std::uint32_t{0}, halves_of(entry.time), static_cast<std::uint32_t>(wrapping + entry.bytes.size()),
               wrapping + entry.wire_size);
    if (wrapping != 0) {
        packet.add(erf_header_of(entry));
    }
    packet.add_padded(entry.bytes);
    packet.add_option(option::flags, native(static_cast<std::uint32_t>(entry.direction)));
    packet.add_option(option::comment, entry.comment);
    if (entry.lost_before != 0) {
        packet.add_option(option::lost_before, native(entry.lost_before));
    }
    packet.finish();
}

void add_statistics(Buffer& file, const Totals& totals) {
    Block statistics{file, BlockType::statistics};
    statistics.add(std::uint32_t{0}, halves_of(totals.end));
    statistics.add_option(option::start_time, native(halves_of(totals.start)));
    statistics.add_option(option::end_time, native(halves_of(totals.end)));
    statistics.add_option(option::lost, native(totals.lost));
    statistics.add_option(option::accepted, native(totals.written + totals.lost));
    statistics.add_option(option::delivered, native(totals.written));
    statistics.finish();
}

}  // namespace isthmus::capture::pcapng
