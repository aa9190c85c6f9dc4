#include "control/service/service_manager.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <charconv>
#include <cstdlib>

#include "control/log.hpp"
#include "lib/base/result.hpp"

namespace isthmus {
namespace {

constexpr Duration retry_interval = std::chrono::milliseconds{100};
constexpr std::uint64_t longest_watchdog_time = std::chrono::microseconds{std::chrono::years{1}}.count();

std::string variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::optional<Duration> read_watchdog_time() {
    const std::string text = variable("WATCHDOG_USEC");
    const std::string watched = variable("WATCHDOG_PID");
    if (text.empty() || (!watched.empty() && watched != std::to_string(getpid()))) {
        return std::nullopt;
    }
    std::uint64_t microseconds = 0;
    const char* const last = text.data() + text.size();
    if (std::from_chars(text.data(), last, microseconds).ptr != last || microseconds == 0) {
        log::warning("WATCHDOG_USEC is '{}', so no watchdog is fed; set it to a number of microseconds", text);
        return std::nullopt;
    }
    return std::chrono::microseconds{std::min(microseconds, longest_watchdog_time)};
}

}  // namespace

ServiceManager::ServiceManager(EventLoop& loop)
    : address_(variable("NOTIFY_SOCKET")), retry_(loop, [this] { send_state(); }) {
    if (address_.empty()) {
        return;
    }
    if ((address_[0] != '/' && address_[0] != '@') || address_.size() >= sizeof sockaddr_un::sun_path) {
        log::warning("NOTIFY_SOCKET is '{}', so the service manager is told nothing; set it to a Unix socket's path",
                     address_);
        address_.clear();
        return;
    }
    socket_ = Descriptor{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    watchdog_time_ = read_watchdog_time();
}

void ServiceManager::ready() {
    announce("READY=1");
}

void ServiceManager::reloading() {
    const auto now = std::chrono::duration_cast<std::chrono::microseconds>(EventLoop::now().time_since_epoch());
    announce(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()));
}

void ServiceManager::stopping() {
    announce("STOPPING=1");
}

void ServiceManager::feed_watchdog() {
    if (watchdog_time_) {
        send("WATCHDOG=1");
    }
}

void ServiceManager::show_status(const std::string& line) {
    if (line != shown_status_ && send("STATUS=" + line)) {
        shown_status_ = line;
    }
}

void ServiceManager::announce(std::string state) {
    // A reload that was asked for during the last moments must not bring the service back to life.
    if (state_ != "STOPPING=1") {
        state_ = std::move(state);
        send_state();
    }
}

void ServiceManager::send_state() {
    retry_.fire_at(send(state_) ? std::nullopt : std::optional{EventLoop::now() + retry_interval});
}

bool ServiceManager::send(std::string_view message) {
    if (address_.empty()) {
        return true;
    }
    sockaddr_un address{.sun_family = AF_UNIX};
    address_.copy(address.sun_path, address_.size());
    if (address_[0] == '@') {
        address.sun_path[0] = '\0';  // the abstract namespace
    }
    const bool sent =
        sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
               offsetof(sockaddr_un, sun_path) + address_.size()) >= 0;
    if (!sent && !is_failing_) {
        log::warning("cannot reach the service manager at {}: {}; trying again", address_, system_cause());
    }
    is_failing_ = !sent;
    return sent;
}

}  // namespace isthmus
