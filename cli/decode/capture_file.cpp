#include "cli/decode/capture_file.hpp"

#include <fmt/format.h>
#include <pcap/pcap.h>
#include <sys/stat.h>

#include <cerrno>

namespace isthmus::decoder {
namespace {

Result<Encapsulation> encapsulation_of(int link_type) {
    switch (link_type) {
    case DLT_EN10MB:
        return Encapsulation::ethernet;
    case DLT_LINUX_SLL:
        return Encapsulation::linux_cooked_v1;
    case DLT_LINUX_SLL2:
        return Encapsulation::linux_cooked_v2;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
        return Encapsulation::raw_ip;
    case DLT_ERF:
        return Encapsulation::erf;
    case DLT_INFINIBAND:
        return Encapsulation::infiniband;
    case DLT_IPOIB:
        return Encapsulation::ipoib;
    default:
        return tl::unexpected(Error{fmt::format("unsupported link type {} ({})", link_type,
                                                pcap_datalink_val_to_description_or_dlt(link_type))});
    }
}

// libpcap reads a pcapng only if all its interfaces are alike, and tells of that in no other way than by its message.
Error explain_read_error(pcap* handle) {
    const std::string_view cause = pcap_geterr(handle);
    if (std::feof(pcap_file(handle)) != 0) {
        return {fmt::format("the file is cut short ({})", cause)};
    }
    if (cause.starts_with("an interface has a snapshot length")) {
        return {"its interfaces differ in snap length; convert it with `editcap -F pcap`"};
    }
    if (cause.starts_with("an interface has a type")) {
        return {"its interfaces differ in link type; decode a capture of each on its own"};
    }
    return {std::string{cause}};
}

}  // namespace

Result<CaptureFile> CaptureFile::open(const std::string& path) {
    std::array<char, PCAP_ERRBUF_SIZE> cause{};
    errno = 0;  // tells a file that cannot be read from one that is not a capture
    Handle handle{pcap_open_offline(path.c_str(), cause.data()), pcap_close};
    if (!handle) {
        return tl::unexpected(
            Error{errno != 0 ? system_cause() : fmt::format("not a pcap or pcapng capture ({})", cause.data())});
    }
    const auto encapsulation = encapsulation_of(pcap_datalink(handle.get()));
    if (!encapsulation) {
        return failure_of(encapsulation);
    }
    return CaptureFile{std::move(handle), *encapsulation};
}

bool CaptureFile::is_live() const {
    struct stat status{};
    return fstat(fileno(pcap_file(handle_.get())), &status) == 0 && !S_ISREG(status.st_mode);
}

Result<std::optional<Captured>> CaptureFile::next() {
    pcap_pkthdr* header = nullptr;
    const std::uint8_t* data = nullptr;
    switch (pcap_next_ex(handle_.get(), &header, &data)) {
    case 1:
        return Captured{{data, header->caplen}, std::max(header->len, header->caplen)};
    case PCAP_ERROR_BREAK:
        return std::nullopt;
    default:
        return tl::unexpected(explain_read_error(handle_.get()));
    }
}

}  // namespace isthmus::decoder
