#include "tests/fuzz/site.hpp"

#include <nlohmann/json.hpp>
#include <sys/socket.h>

#include <fstream>

#include "control/log.hpp"
#include "control/management/requests.hpp"
#include "lib/cm/messages.hpp"
#include "tests/fuzz/mending.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::fuzz {
namespace {

constexpr std::size_t inputs_for_a_site = 500;
constexpr std::string_view probe_text = "still forwarding";

using enum Drop;
constexpr std::array signs_of_damage{frame_truncated,
                                     foreign_mac,
                                     unknown_vlan,
                                     transport_truncated,
                                     transport_malformed,
                                     no_gid_entry,
                                     bad_icrc,
                                     bad_vcrc,
                                     unknown_qp,
                                     group_not_attached,
                                     bad_pkey,
                                     bad_qkey,
                                     invalid_request,
                                     mad_malformed,
                                     mad_unsolicited,
                                     ip_truncated,
                                     ip_bad_header,
                                     ip_bad_checksum,
                                     arp_malformed,
                                     nd_malformed,
                                     icmp_malformed,
                                     group_report_malformed,
                                     dhcp_malformed,
                                     dhcp_request_refused,
                                     dhcp_reply_refused,
                                     vrrp_malformed,
                                     vrrp_not_for_us};

// Never destroyed at exit, when DPDK may have gone before it.
Site* open_site = nullptr;

}  // namespace

struct Site::Client final : Reply::Recipient {
    void take_answer(Slices slices) override {
        require(answer.empty() && !connection, "a request is answered twice");
        while (slices(answer)) {
        }
        require(nlohmann::json::accept(answer) && answer.find('\n') == std::string::npos,
                "an answer is not one line of JSON: {}", answer);
    }

    Descriptor give_connection() override {
        std::array<int, 2> ends{};
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "no socket: {}", system_cause());
        connection = Descriptor{ends[0]};
        return Descriptor{ends[1]};
    }

    std::string answer;
    Descriptor connection;
};

const std::string& Site::configuration() {
    static const std::string text = [] {
        std::ifstream file{ISTHMUS_SOURCE_DIR "/tests/fuzz/site.yaml"};
        return std::string{std::istreambuf_iterator{file}, {}};
    }();
    return text;
}

bool Site::play(Bytes input, const std::function<void(Site&, Step&)>& take) {
    static std::size_t inputs = 0;
    if (++inputs % inputs_for_a_site == 0) {
        examine();
    }
    Site& site = *(open_site = open_site != nullptr ? open_site : new Site);
    for (Step& step : steps_in(input)) {
        take(site, step);
        site.time.run_for(step.pause);
    }
    site.time.run_for(1ms);
    return std::ranges::none_of(signs_of_damage, [&](Drop reason) { return site.has_dropped(reason); });
}

void Site::examine() {
    const std::unique_ptr<Site> site{std::exchange(open_site, nullptr)};
    if (!site) {
        return;
    }
    if (site->is_reconfigured) {
        require(site->machine.reload(configuration()).empty(), "the first configuration is refused");
    }
    site->withheld.reset();
    site->manager.ask_to_register();
    site->time.run_for(35s);  // a message that stops half-way is kept for 30
    site->check_forwarding();
    for (unsigned tries = 0; site->machine.buffers != 0; ++tries) {
        require(tries < 100, "{} buffers were never given back", site->machine.buffers);
        site->time.run_for(10ms);
    }
}

Site::Site() : machine({configuration(), std::bind_front(&Site::on_send, this)}) {
    repeat_status();
    time.run_for(2500ms);  // until it is master, and has announced itself
}

void Site::receive(Device device, Buffer frame, Shape shape) {
    machine.receive(device, {std::make_shared<const Buffer>(std::move(frame)), 0, shape});
}

void Site::receive_transport(Device device, Bytes transport, Shape shape) {
    if (device == ib) {
        receive(ib, infiniband_frame(manager.lid_of(1), manager.lid_of(0), transport), shape);
        return;
    }
    const Ipv4Header ip{.hop_limit = 64, .protocol = IpProtocol::udp, .source = 0xc0000202, .destination = 0xc0000201};
    Buffer frame =
        ethernet_frame({{{2, 0, 0, 0, 1, 1}}, {{2, 0, 0, 0, 1, 2}}}, EtherType::ipv4,
                       join({bytes_of(ip), bytes_of(UdpHeader{49152, roce_v2_udp_port}), transport, Buffer(4)}));
    mend_frame(frame, false);
    receive(roce, std::move(frame), shape);
}

std::string Site::ask(Bytes request) {
    client_ = std::make_shared<Client>();
    machine.serve_readers({});
    machine.take_turn([&] { answer_request(machine.gateway(), as_text(request), Reply{client_}); });
    // It is the one answer that comes from a thread, and so in real time.
    const auto parsed = nlohmann::json::parse(request, nullptr, false);
    const bool is_reload = parsed.is_object() && parsed.size() == 1 && parsed.contains("reload");
    while (is_reload && client_->answer.empty()) {
        require(machine.serve_readers(1min), "a reload is not answered");
    }
    return client_->answer;
}

void Site::send_udp(std::string_view destination, std::size_t size) {
    Buffer message = join({bytes_of(UdpHeader{9, 9, static_cast<std::uint16_t>(size)})});
    message.insert(message.end(), probe_text.begin(), probe_text.end());
    message.resize(size);
    const Envelope envelope{*IpAddress::parse("198.18.0.2"), *IpAddress::parse(destination)};
    receive(lan, ethernet_frame({lan_mac, host_mac}, EtherType::ipv4, build_ip(envelope, IpProtocol::udp, message)));
}

void Site::on_send(std::size_t device, const Buffer& frame) {
    constexpr std::array<std::size_t, 3> mtus{1500, 2200, 2200};
    require(frame.size() <= mtus.at(device) + largest_ethernet_header, "a frame of {} bytes was sent", frame.size());
    probes_seen_.at(device) += std::ranges::search(frame, probe_text).empty() ? 0 : 1;
    const Mad* const mad = device != lan ? mad_in(frame) : nullptr;
    if (mad == nullptr) {
        return;
    }
    if (mad->management_class == ManagementClass::connection) {
        last_cm_message.at(device) = *mad;
        if (mad->attribute.value() == cm::Request::attribute || mad->attribute.value() == cm::Reply::attribute) {
            last_cm_offer.at(device) = *mad;
        }
    } else if (withheld) {
        withheld->push_back(manager.answer(0, *mad));
    } else {
        receive(ib, manager.answer_frame(0, manager.answer(0, *mad)));
    }
}

void Site::repeat_status() {
    receive(ib, manager.status_frame(0));
    status_timer_.set(1s);
}

bool Site::has_dropped(Drop reason) const {
    if (machine.dropped(reason) == 0) {
        return false;
    }
    log::error("dropped as {}", name_of(reason));
    return true;
}

void Site::check_forwarding() {
    probes_seen_ = {};
    for (const char* neighbor : {"198.18.0.2", "198.18.1.2", "198.18.4.2", "198.18.6.2", "198.18.8.2"}) {
        send_udp(neighbor, 64);
    }
    time.run_for(10ms);
    require(probes_seen_ == std::array<std::size_t, 3>{1, 3, 1}, "of 1, 3 and 1 packets it forwards {}",
            fmt::join(probes_seen_, ", "));
}

}  // namespace isthmus::fuzz
