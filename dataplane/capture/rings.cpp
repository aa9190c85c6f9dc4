#include "dataplane/capture/rings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "lib/base/format.hpp"

namespace isthmus::capture {
namespace {

// It holds the longest packet twice.
constexpr std::size_t smallest_ring = 160 << 10;

}  // namespace

void Ring::write(std::uint64_t stamp, Direction direction, const Pieces& packet, std::uint32_t snap,
                 std::string_view comment) {
    std::size_t present = 0;
    for (const Bytes part : packet.parts) {
        present += part.size();
    }
    std::size_t left = std::min<std::size_t>(present, snap);
    const std::uint64_t used = position_ - shared_.read.load(std::memory_order_acquire);
    if (used > data_.size() || sizeof(Record) + left + comment.size() > data_.size() - used) {
        shared_.lost.store(++lost_, std::memory_order_relaxed);
        return;
    }
    const Record record{
        stamp,    lost_, static_cast<std::uint32_t>(left), packet.wire_size, static_cast<std::uint16_t>(comment.size()),
        direction};
    put({reinterpret_cast<const std::uint8_t*>(&record), sizeof record});
    for (const Bytes part : packet.parts) {
        const Bytes kept = part.first(std::min(part.size(), left));
        put(kept);
        left -= kept.size();
    }
    put({reinterpret_cast<const std::uint8_t*>(comment.data()), comment.size()});
    shared_.written.store(position_, std::memory_order_release);
}

std::optional<Record> Ring::peek() const {
    if (shared_.written.load(std::memory_order_acquire) == position_) {
        return std::nullopt;
    }
    Record record;
    get(position_, {reinterpret_cast<std::uint8_t*>(&record), sizeof record});
    return record;
}

void Ring::take(const Record& record, std::vector<std::uint8_t>& contents) {
    contents.resize(record.size + record.comment_size);
    get(position_ + sizeof record, contents);
    position_ += sizeof record + contents.size();
    shared_.read.store(position_, std::memory_order_release);
}

void Ring::put(Bytes bytes) {
    while (!bytes.empty()) {
        const MutableBytes room = data_.subspan(position_ % data_.size());
        const std::size_t size = std::min(room.size(), bytes.size());
        std::memcpy(room.data(), bytes.data(), size);
        position_ += size;
        bytes = bytes.subspan(size);
    }
}

void Ring::get(std::uint64_t position, MutableBytes bytes) const {
    while (!bytes.empty()) {
        const Bytes rest = data_.subspan(position % data_.size());
        const std::size_t size = std::min(rest.size(), bytes.size());
        std::memcpy(bytes.data(), rest.data(), size);
        position += size;
        bytes = bytes.subspan(size);
    }
}

std::size_t Rings::Shape::size_of(std::size_t ring) const {
    constexpr std::size_t unit = alignof(Ring::Shared);
    return ring == workers ? smallest_ring : std::max(buffer_size / workers / unit * unit, smallest_ring);
}

std::size_t Rings::Shape::memory() const {
    return (workers + 1) * sizeof(Ring::Shared) + workers * size_of(0) + size_of(workers);
}

Result<Descriptor> Rings::allocate(const Shape& shape) {
    Descriptor memory{memfd_create("isthmus-capture", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (!memory || fallocate(memory.get(), 0, 0, static_cast<off_t>(shape.memory())) != 0 ||
        fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return fail("cannot make a buffer of {} bytes: {}; try a smaller --buffer-size", shape.memory(),
                    system_cause());
    }
    return memory;
}

Result<std::unique_ptr<Rings>> Rings::map(const Descriptor& memory, const Shape& shape) {
    if (struct stat status{};
        fstat(memory.get(), &status) != 0 || static_cast<std::size_t>(status.st_size) != shape.memory()) {
        return fail("the capture's buffer is missing, or not of the agreed size");
    }
    void* const start =
        mmap(nullptr, shape.memory(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory.get(), 0);
    if (start == MAP_FAILED) {
        return fail("cannot map the capture's buffer: {}; try a smaller --buffer-size", system_cause());
    }
    return std::unique_ptr<Rings>{new Rings{static_cast<std::uint8_t*>(start), shape}};
}

Rings::Rings(std::uint8_t* memory, const Shape& shape) : memory_(memory, shape.memory()) {
    for (std::size_t ring = 0; ring <= shape.workers; ++ring) {
        std::uint8_t* const data = memory + sizeof(Ring::Shared);
        rings_.emplace_back(*reinterpret_cast<Ring::Shared*>(memory), MutableBytes{data, shape.size_of(ring)});
        memory = data + shape.size_of(ring);
    }
}

Rings::~Rings() {
    munmap(memory_.data(), memory_.size());
}

}  // namespace isthmus::capture
