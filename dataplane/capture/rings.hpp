// The memory through which one capture's packets go from the gateway's threads straight to the command. Nobody waits:
// what does not fit is counted. Whatever the command does to this memory, a writer stays within its ring.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "dataplane/descriptor.hpp"
#include "lib/capture/filter.hpp"
#include "lib/capture/record.hpp"

namespace isthmus::capture {

/// One end of a ring with one writer and one reader. `written` is released after a record's bytes are stored, and
/// `read` after they are loaded. Each end acquires the other's count before it touches the bytes.
class alignas(64) Ring {
public:
    struct Shared {
        alignas(64) std::atomic<std::uint64_t> written;
        std::atomic<std::uint64_t> lost;
        alignas(64) std::atomic<std::uint64_t> read;
    };

    Ring(Shared& shared, MutableBytes data) : shared_(shared), data_(data) {}

    /// Writer: keeps the packet's first `snap` bytes.
    void write(std::uint64_t stamp, Direction direction, const Pieces& packet, std::uint32_t snap,
               std::string_view comment);

    /// Reader: the oldest record, which stays.
    std::optional<Record> peek() const;
    /// Reader: takes out the record that peek() gave, and puts what follows it into `contents`.
    void take(const Record& record, std::vector<std::uint8_t>& contents);
    std::uint64_t lost() const { return shared_.lost.load(std::memory_order_relaxed); }

private:
    void put(Bytes bytes);
    void get(std::uint64_t position, MutableBytes bytes) const;

    Shared& shared_;
    MutableBytes data_;
    std::uint64_t position_ = 0;  // of this end, in bytes since the beginning
    std::uint64_t lost_ = 0;
};

/// A ring for each worker, and a last, small one for the control thread.
class Rings {
public:
    struct Shape {
        std::size_t workers = 1;
        std::size_t buffer_size = usual_buffer;  // the workers share it

        std::size_t size_of(std::size_t ring) const;
        std::size_t memory() const;
    };

    /// New memory, whose size nobody can change.
    static Result<Descriptor> allocate(const Shape& shape);
    /// Every page is there when this returns, so that no worker meets a page fault.
    static Result<std::unique_ptr<Rings>> map(const Descriptor& memory, const Shape& shape);
    Rings(const Rings&) = delete;
    Rings& operator=(const Rings&) = delete;
    ~Rings();

    std::size_t count() const { return rings_.size(); }
    Ring& operator[](std::size_t index) { return rings_[index]; }

private:
    Rings(std::uint8_t* memory, const Shape& shape);

    MutableBytes memory_;
    std::vector<Ring> rings_;
};

}  // namespace isthmus::capture
