// The file or pipe of a capture. A file only ever ends with a whole block, even if the disk fills up.
#pragma once

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::capture {

class Output {
public:
    /// "-" is standard output. A named pipe makes it wait for a reader.
    static Result<Output> open(const std::string& path);

    /// Blocks wait here until flush(), or until they are many. Once writing has failed they go nowhere.
    void add(Bytes block, bool is_packet = false);
    void flush();

    int descriptor() const { return file_.get(); }
    /// Of all that was added.
    std::uint64_t size() const { return size_; }
    std::uint64_t packets_written() const { return packets_written_; }
    /// The error number of the write that failed, or zero.
    int failure() const { return failure_; }

private:
    struct Ending {
        std::size_t offset = 0;
        bool is_packet = false;
    };

    explicit Output(Descriptor file) : file_(std::move(file)) {}
    std::size_t write_waiting();

    Descriptor file_;
    Buffer waiting_;
    std::vector<Ending> endings_;  // of the blocks that wait
    std::uint64_t size_ = 0;
    std::uint64_t packets_written_ = 0;
    int failure_ = 0;
};

}  // namespace isthmus::capture
