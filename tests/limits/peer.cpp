#include "tests/limits/peer.hpp"

#include "lib/cm/negotiation.hpp"
#include "lib/ipoib/private_data.hpp"

namespace isthmus::simulation {

std::string ScriptedPeer::configuration(unsigned count) {
    std::string keys = "    mode: connected\n    neighbors:\n";
    for (unsigned number = 1; number <= count; ++number) {
        const IpoibAddress address{connected_flag | Site::qpn.value, SubnetManager::gid_of(number)};
        keys += fmt::format("      {}: \"{}\"\n", ip("198.19.1.0", number), to_string(LinkAddress{address}));
    }
    return Site::on_infiniband(keys);
}

std::vector<ScriptedPeer> ScriptedPeer::connected(Site& site, unsigned count) {
    std::vector<ScriptedPeer> peers;
    for (unsigned number = 1; number <= count; ++number) {
        EXPECT_EQ(peers.emplace_back(site, number).connect(), std::nullopt);
    }
    return peers;
}

std::optional<cm::Reason> ScriptedPeer::connect() {
    id_ = id_ == 0 ? number_ << 12 : id_ + 1;
    cm::Request request = cm::make_request({Guid{number_}, Qpn{id_}}, path_mtu);
    request.service = ipoib_service(Site::qpn);
    request.pkey = default_pkey;
    request.ack_timeout = 20;  // the longest, so that the gateway's retries last 34 s
    request.path = {site_.manager.lid_of(number_), site_.manager.lid_of(0), SubnetManager::gid_of(number_),
                    SubnetManager::gid_of(0)};
    request.private_data = build_private_data({Site::qpn, largest_connected_mtu, true});
    send_cm({id_, id_, 0, request});

    const cm::Message outcome = site_.cm_messages.at(site_.cm_messages.size() - 1);
    EXPECT_EQ(outcome.recipient, id_);
    if (const auto* const reject = std::get_if<cm::Reject>(&outcome.body)) {
        return reject->reason;
    }
    remote_qpn_ = std::get<cm::Reply>(outcome.body).qpn;
    next_psn_ = std::get<cm::Reply>(outcome.body).psn;
    send_cm(outcome.answer(cm::Ready{}));
    return std::nullopt;
}

bool ScriptedPeer::is_disconnected() const {
    return std::ranges::any_of(site_.cm_messages, [&](const cm::Message& message) {
        return message.recipient == id_ && std::holds_alternative<cm::DisconnectRequest>(message.body);
    });
}

void ScriptedPeer::send(Bytes packet) {
    const Buffer message = join({bytes_of(IpoibHeader{to_wire(EtherType::ipv4)}), packet});
    for (std::size_t offset = 0; offset < message.size(); offset += path_mtu) {
        const std::size_t size = std::min(message.size() - offset, path_mtu);
        send_packet({.is_first = offset == 0, .is_last = offset + size == message.size(), .psn = next_psn_},
                    Bytes{message}.subspan(offset, size));
        next_psn_ = rc::operator+(next_psn_, 1);
    }
}

void ScriptedPeer::begin_message() {
    send_packet({.is_last = false, .psn = next_psn_}, Buffer(path_mtu));
}

void ScriptedPeer::end_message() {
    send_packet({.is_first = false, .psn = rc::operator+(next_psn_, 1)}, Buffer(4));
    next_psn_ = rc::operator+(next_psn_, 2);
}

void ScriptedPeer::answer(rc::Syndrome syndrome, std::uint32_t packet) {
    send_packet({.kind = rc::Header::Kind::acknowledgement, .syndrome = syndrome, .psn = {packet}}, {});
}

std::vector<rc::Header> ScriptedPeer::received() const {
    std::vector<rc::Header> headers;
    for (const Bytes frame : site_.sent[Site::fabric]) {
        const Layout layout = layout_of(frame).value();
        if (header_at<Bth>(frame, layout.bth)->destination() == Qpn{id_}) {
            headers.push_back(rc::Header::parse(frame.subspan(layout.bth), layout.icrc - layout.bth).value());
        }
    }
    return headers;
}

void ScriptedPeer::send_cm(const cm::Message& message) {
    site_.receive_from(number_, datagram(general_services_qpn, general_services_qpn, general_services_qkey,
                                         bytes_of(cm::build(message))));
}

// The payload needs no pad.
void ScriptedPeer::send_packet(const rc::Header& header, Bytes payload) {
    Buffer transport =
        join({bytes_of(Bth{.partition_key = default_pkey.value, .congestion_and_qpn = remote_qpn_.value}),
              Buffer(header.extension_size()), payload});
    header.write(*reinterpret_cast<Bth*>(transport.data()));
    site_.receive_from(number_, transport);
}

}  // namespace isthmus::simulation
