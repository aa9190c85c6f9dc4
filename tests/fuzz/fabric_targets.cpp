// The protocols in which an answer must quote a random number: the harness puts that in, and the input the rest.
#include "lib/cm/messages.hpp"
#include "tests/fuzz/mending.hpp"
#include "tests/fuzz/site.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::fuzz {
namespace {

void flip_bits(MutableBytes genuine, Bytes bits) {
    for (std::size_t index = 0; index < std::min(genuine.size(), bits.size()); ++index) {
        genuine[index] ^= bits[index];
    }
}

MutableBytes writable(Mad& mad) {
    return {reinterpret_cast<std::uint8_t*>(&mad), sizeof mad};
}

/// The step runs from the BTH through the pad. Its PSN counts from `first`.
void receive_reliable(Site& site, Device device, Step& step, Qpn qpn, Psn first) {
    step.bytes.resize(std::max(step.bytes.size(), sizeof(Bth)));
    step.bytes.resize(step.bytes.size() + (step.keeps_lengths ? 0 : -step.bytes.size() % 4));
    auto& bth = *reinterpret_cast<Bth*>(step.bytes.data());
    bth.congestion_and_qpn = qpn.value;
    bth.ack_request_and_psn =
        (bth.ack_request_and_psn.value() & 0xff000000) | ((first.value + bth.psn().value) & 0xffffff);
    site.receive_transport(device, step.bytes, step.shape);
}

/// A connection that the connection manager has no part in, with memory to read and write.
std::unique_ptr<ReliablePair> open_pair(Site& site, Device device, std::uint8_t options) {
    const OpenPort& port = site.machine.gateway().ports()[device];
    const bool is_for_control = (options & 2) != 0;
    const auto interface = site.machine.gateway().network().interfaces().find(device == ib ? "ib0" : "r4")->id;
    const rc::MemoryRegion writable{0x1000, 1, true, true, Buffer(3000)};
    const rc::MemoryRegion at_the_top{UINT64_MAX - 99, 2, true, false, Buffer(100)};
    ReliablePair::Settings settings{is_for_control ? ReliablePair::for_control : static_cast<std::uint32_t>(interface),
                                    default_pkey, 3000, options >> 2U & 1U};
    if (is_for_control) {
        settings.regions = {std::make_shared<rc::MemoryRegion>(writable),
                            std::make_shared<rc::MemoryRegion>(at_the_top)};
    }
    auto pair = port.fabric->create_reliable_pair(settings).value();
    const AddressVector to = device == ib
                                 ? AddressVector{port.gids[0], SubnetManager::gid_of(1), site.manager.lid_of(1)}
                                 : AddressVector{port.gids[2], Gid::from_ipv4({192, 0, 2, 2})};
    const auto mtu = static_cast<std::uint16_t>(256 << (options >> 3 & 3));
    require(pair->connect(to, {{0x4a}, {0xfffffe}, {0xfffffe}, mtu, 12, 2, 2, 2, 2}).has_value(), "cannot connect");
    if (is_for_control) {
        pair->add_receives(2);
    }
    return pair;
}

}  // namespace

/// A step's bits are flipped in a genuine message. Choices 0 to 3: the oldest answer that waits. 4: the newest, which
/// also stays. 5: the port's status. 6: makes the gateway ask for everything. 7: is a request of the operator's.
bool fuzz_sa(Bytes input) {
    return Site::play(input, [](Site& site, Step& step) {
        std::deque<Mad>& answers = site.withheld ? *site.withheld : site.withheld.emplace();
        if (step.choice <= 4 && !answers.empty()) {
            Mad answer = step.choice == 4 ? answers.back() : answers.front();
            if (step.choice != 4) {
                answers.pop_front();
            }
            flip_bits(writable(answer), step.bytes);
            site.receive(ib, site.manager.answer_frame(0, answer), step.shape);
        } else if (step.choice == 5) {
            Buffer status = site.manager.status_frame(0);
            flip_bits(std::span{status}.subspan(sizeof(EthernetHeader)), step.bytes);
            site.receive(ib, std::move(status), step.shape);
        } else if (step.choice == 6) {
            answers.clear();
            site.manager.ask_to_register();
            site.receive(ib, site.manager.status_frame(0));
        } else if (step.choice == 7) {
            site.ask(step.bytes);
        }
    });
}

/// The low bit of a choice is the port. The others: 0, a message as it stands. 1, one with the IDs that answer the
/// gateway's last. 2, a packet for the last queue pair that it has offered. 3, traffic that makes it connect.
bool fuzz_cm(Bytes input) {
    return Site::play(input, [](Site& site, Step& step) {
        const Device device = step.choice % 2 == 0 ? ib : roce;
        if (step.choice / 2 == 3) {
            site.send_udp(device == ib ? "198.18.8.3" : "198.18.4.3", 32 + step.bytes.size() % 1400);
        } else if (step.choice / 2 == 2) {
            const Mad& offer = site.last_cm_offer.at(device);
            const bool is_request = offer.attribute.value() == cm::Request::attribute;
            const auto number_at = [&](std::size_t offset) { return load<Be32>(&offer.data.at(offset)).value() >> 8; };
            receive_reliable(site, device, step, {number_at(is_request ? 32 : 12)}, {number_at(is_request ? 44 : 20)});
        } else {
            Mad mad{.base_version = 0};
            flip_bits(writable(mad), step.bytes);
            mad.management_class = ManagementClass::connection;
            if (const Mad& last = site.last_cm_message.at(device); step.choice / 2 == 1) {
                mad.transaction = last.transaction;
                std::copy_n(last.data.begin(), sizeof(cm::Id), &mad.data[sizeof(cm::Id)]);
                if (mad.attribute.value() == cm::DisconnectRequest::attribute) {
                    const Mad& offer = site.last_cm_offer.at(device);
                    std::copy_n(&offer.data.at(offer.attribute.value() == cm::Request::attribute ? 32 : 12), 3,
                                &mad.data[8]);
                }
            }
            site.receive_transport(
                device, datagram(general_services_qpn, general_services_qpn, general_services_qkey, bytes_of(mad)),
                step.shape);
        }
    });
}

/// The first byte chooses the port and the kind of connection, which is new for each input. Choices 0 to 4 are packets
/// for it. 5, 6 and 7 post a Send, a Write and a Read of its own, so that responses have something to answer.
bool fuzz_rc(Bytes input) {
    const std::uint8_t options = input.empty() ? 0 : input.front();
    const Device device = options % 2 == 0 ? ib : roce;
    std::unique_ptr<ReliablePair> pair;
    Machine* machine = nullptr;
    const bool is_sound = Site::play(input.subspan(input.empty() ? 0 : 1), [&](Site& site, Step& step) {
        machine = &site.machine;
        if (!pair) {
            machine->take_turn([&] { pair = open_pair(site, device, options); });
        }
        if (step.choice <= 4) {
            receive_reliable(site, device, step, pair->qpn(), {0xfffffe});
            return;
        }
        const Work work{
            static_cast<rc::Operation>(step.choice - 5), {}, 0, 1, static_cast<std::uint32_t>(step.bytes.size())};
        machine->take_turn([&] { std::ignore = pair->post(work, step.choice == 7 ? Bytes{} : Bytes{step.bytes}); });
    });
    if (pair) {
        machine->take_turn([&] { pair.reset(); });
    }
    return is_sound;
}

}  // namespace isthmus::fuzz
