#include "control/rping/rping_service.hpp"

#include <algorithm>

#include "control/gateway.hpp"
#include "lib/base/format.hpp"
#include "lib/base/random.hpp"
#include "lib/base/text.hpp"

namespace isthmus {
namespace {

constexpr std::size_t most_jobs = 16;
constexpr std::chrono::seconds lease{5};

IpAddress address_of(const OpenPort& port, GidIndex index) {
    const GidEntry* const entry = port.fabric->gids().find(index);
    return entry != nullptr ? IpAddress::from_gid(entry->key.gid) : IpAddress{};
}

/// As a router chooses: the link before a gateway, and then the longest prefix. Of equals, the first.
Result<std::size_t> choose_entry(const config::Port& port, const std::string& name, const IpAddress& destination) {
    const Gid to = destination.gid();
    const auto merit = [&](const config::GidEntry& configured) {
        const GidEntry entry = configured.on_port({});
        const bool is_on_link = entry.is_on_link(to);
        return std::tuple{name.empty() ? entry.reaches(to) : configured.name == name, is_on_link,
                          entry.key.gid.is_link_local() == to.is_link_local(), configured.address.has_value(),
                          is_on_link ? entry.prefix_length : 0};
    };
    const auto best = std::ranges::max_element(port.gids, {}, merit);
    if (!name.empty() && best->name != name) {
        return fail("port {} has no GID entry {}; `isthmus show gids` lists them", port.name, quote(name));
    }
    if (best->on_port({}).reaches(to)) {
        return best - port.gids.begin();
    }
    return fail("there is no route to {} from {} of port {}; an entry needs an address in that subnet, or a gateway",
                destination, name.empty() ? "any GID entry" : "GID entry " + name, port.name);
}

}  // namespace

// Numbers start anywhere, so that a command that outlives the gateway does not take another's job for its own.
RpingService::RpingService(EventLoop& loop, const Gateway& gateway)
    : loop_(loop),
      gateway_(gateway),
      next_number_(static_cast<std::uint32_t>(random_seed())),
      expiry_timer_(loop, [this] { expire(); }) {}

Result<> RpingService::start_servers() {
    const config::Config& config = gateway_.config();
    for (std::size_t index = 0; index < config.ports.size(); ++index) {
        const config::Port& port = config.ports[index];
        if (!port.rping_server) {
            continue;
        }
        auto server = RpingServer::listen(
            loop_, *gateway_.network().connector(index),
            {port.name, *port.rping_server, std::bind_front(address_of, std::cref(gateway_.ports()[index]))});
        if (!server) {
            return tl::unexpected(error_at(config, port.position, "port " + port.name, server.error()));
        }
        servers_.push_back(std::move(*server));
    }
    return {};
}

void RpingService::close() {
    is_closed_ = true;
    servers_.clear();
    jobs_.clear();
}

Result<std::uint32_t> RpingService::start(Order order) {
    const std::vector<config::Port>& ports = gateway_.config().ports;
    const auto port = std::ranges::find(ports, order.port, &config::Port::name);
    if (port == ports.end()) {
        return fail("there is no port {}; `isthmus show ports` lists them", quote(order.port));
    }
    if (port->type != config::PortType::roce) {
        return fail("port {} is of type {}, and rping needs one of type roce{}", port->name, name_of(port->type),
                    port->type == config::PortType::verbs ? "; on an adapter, use rdma-core's rping" : "");
    }
    if (is_closed_) {
        return fail("the gateway is stopping");
    }
    if (jobs_.size() >= most_jobs) {
        return fail("the gateway has {} runs of rping, and takes no more; wait for one to end", most_jobs);
    }
    const std::size_t index = port - ports.begin();
    const OpenPort& open = gateway_.ports()[index];
    return choose_entry(*port, order.entry, order.run.destination).map([&](std::size_t entry) {
        order.entry = port->gids[entry].name;
        order.run.entry = open.gids[entry];
        order.run.source = address_of(open, order.run.entry);
        auto run = std::make_unique<RpingRun>(loop_, *gateway_.network().connector(index), order.run);
        jobs_[next_number_] = {order, std::move(run), EventLoop::now() + lease};
        expire();
        return next_number_++;
    });
}

Result<RpingService::Job*> RpingService::renew(std::uint32_t number) {
    const auto job = jobs_.find(number);
    if (job == jobs_.end()) {
        return fail("the run has been given up: the gateway was stopped, or heard nothing from this command for {} s",
                    lease.count());
    }
    job->second.expiry = EventLoop::now() + lease;
    return &job->second;
}

void RpingService::expire() {
    std::erase_if(jobs_, [](const auto& job) { return job.second.expiry <= EventLoop::now(); });
    if (!jobs_.empty()) {
        const auto first = std::ranges::min_element(jobs_, {}, [](const auto& job) { return job.second.expiry; });
        expiry_timer_.fire_at(first->second.expiry);
    }
}

}  // namespace isthmus
