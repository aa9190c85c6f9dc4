#include "cli/capture/output.hpp"

#include <fcntl.h>
#include <poll.h>

#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus::capture {

Result<Output> Output::open(const std::string& path) {
    Descriptor file{path == "-" ? dup(STDOUT_FILENO)
                                : ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666)};
    if (!file) {
        return fail("cannot write to {}: {}", quote(path), system_cause());
    }
    return Output{std::move(file)};
}

void Output::add(Bytes block, bool is_packet) {
    constexpr std::size_t many = 256 << 10;
    append(waiting_, block);
    endings_.push_back({waiting_.size(), is_packet});
    size_ += block.size();
    if (waiting_.size() >= many) {
        flush();
    }
}

void Output::flush() {
    const std::size_t written = write_waiting();
    std::size_t whole = 0;
    for (const Ending& ending : endings_) {
        if (ending.offset <= written) {
            whole = ending.offset;
            packets_written_ += ending.is_packet ? 1 : 0;
        }
    }
    if (const off_t end = whole != written ? lseek(file_.get(), 0, SEEK_CUR) : -1; end >= 0) {
        std::ignore = ftruncate(file_.get(), end - static_cast<off_t>(written - whole));
    }
    waiting_.clear();
    endings_.clear();
}

std::size_t Output::write_waiting() {
    std::size_t written = 0;
    while (failure_ == 0 && written != waiting_.size()) {
        if (const ssize_t size = write(file_.get(), &waiting_[written], waiting_.size() - written); size >= 0) {
            written += size;
        } else if (errno == EAGAIN) {
            pollfd room{.fd = file_.get(), .events = POLLOUT};
            poll(&room, 1, -1);
        } else if (errno != EINTR) {
            failure_ = errno;
        }
    }
    return written;
}

}  // namespace isthmus::capture
