// The blocks of a pcapng file with one interface. One is all that libpcap, and so tcpdump, is sure to read.
#pragma once

#include <string>

#include "lib/capture/record.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::capture::pcapng {

struct Heading {
    std::string application;
    std::string name;
    std::string description;
    std::string filter;
    DataLink link_type{};
    std::uint32_t snap = longest_snap;
};

struct Entry {
    std::int64_t time = 0;  // nanoseconds since 1970
    Direction direction{};
    Bytes bytes;
    std::uint32_t wire_size = 0;
    Bytes comment;
    std::uint64_t lost_before = 0;
};

struct Totals {
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::uint64_t written = 0;
    std::uint64_t lost = 0;
};

/// Each appends to `file`. InfiniBand is written in ERF records, the only form in which Wireshark reads it.
void add_heading(Buffer& file, const Heading& heading);
void add_packet(Buffer& file, DataLink link_type, const Entry& entry);
/// Its size is always the same.
void add_statistics(Buffer& file, const Totals& totals);

}  // namespace isthmus::capture::pcapng
