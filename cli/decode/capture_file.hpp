#pragma once

#include <memory>

#include "cli/decode/link.hpp"
#include "lib/base/result.hpp"

struct pcap;

namespace isthmus::decoder {

/// Reads a pcap or pcapng file as a stream. Errors do not repeat the file's name.
class CaptureFile {
public:
    /// "-" is standard input.
    static Result<CaptureFile> open(const std::string& path);

    Encapsulation encapsulation() const { return encapsulation_; }
    /// Whether frames come from a pipe or the like, and so may be long in coming.
    bool is_live() const;

    /// Nothing at the end of the file. A frame lasts until the next call.
    Result<std::optional<Captured>> next();

private:
    using Handle = std::unique_ptr<pcap, void (*)(pcap*)>;

    CaptureFile(Handle handle, Encapsulation encapsulation)
        : handle_(std::move(handle)), encapsulation_(encapsulation) {}

    Handle handle_;
    Encapsulation encapsulation_;
};

}  // namespace isthmus::decoder
