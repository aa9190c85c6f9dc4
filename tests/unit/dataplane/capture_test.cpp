// What the workers give a capture.
#include "dataplane/capture/taps.hpp"
#include "tests/unit/dataplane/verbs_rig.hpp"

namespace isthmus::test {
namespace {

using capture::DataLink;
using capture::Direction;
using capture::Tap;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

struct Seen {
    Direction direction{};
    Buffer bytes;
    std::string comment;
    std::size_t cut_off = 0;

    bool operator==(const Seen&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Seen& seen) {
    return out << static_cast<int>(seen.direction) << ' ' << testing::PrintToString(seen.bytes) << seen.comment << " +"
               << seen.cut_off;
}

Seen cooked(Direction direction, Bytes packet, const std::string& comment = "") {
    Buffer bytes = from_hex(direction == Direction::in ? "0000" : "0004");
    append(bytes, from_hex("fffe 0000 0000000000000000 0800"));
    append(bytes, packet);
    return {direction, bytes, comment};
}

Buffer aged(Buffer packet) {
    decrement_hop_limit(*reinterpret_cast<Ipv4Header*>(packet.data()));
    return packet;
}

template <class Base>
class Tapped : public Base {
protected:
    static constexpr std::size_t fabric_number = 1;

    /// Returns the reader's end.
    capture::Rings& add(Tap tap) {
        const capture::Rings::Shape shape{this->dataplane.worker_count(), capture::smallest_buffer};
        const Descriptor memory = capture::Rings::allocate(shape).value();
        tap.rings = capture::Rings::map(memory, shape).value();
        taps_.push_back(std::move(tap));
        capture::Places places{.devices = std::vector<std::string>(RTE_MAX_ETHPORTS),
                               .interfaces = {{"eth0", 0}, {"ib0", fabric_number}}};
        places.devices[on(this->lan).place] = "lan";
        places.devices[on(this->fabric).place] = "fabric";
        EXPECT_TRUE(switchboard.publish(taps_, places));
        return *readers_.emplace_back(capture::Rings::map(memory, shape).value());
    }
    capture::Rings& add_drops(Tap::Point point) {
        return add({.point = point, .wants_traffic = false, .wants_drops = true});
    }

    static Tap::Point on(Wire& wire) { return {Tap::Scope::device, wire.port().device().id(), DataLink::ethernet}; }
    static Tap::Point on(InterfaceId id) { return {Tap::Scope::interface, static_cast<std::size_t>(id)}; }

    static std::vector<Seen> take(capture::Rings& rings) {
        std::vector<Seen> all;
        for (std::size_t ring = 0; ring < rings.count(); ++ring) {
            for (Buffer contents; const auto record = rings[ring].peek();) {
                rings[ring].take(*record, contents);
                const auto middle = contents.begin() + record->size;
                all.push_back({record->direction, Buffer(contents.begin(), middle), std::string(middle, contents.end()),
                               record->wire_size - record->size});
            }
        }
        return all;
    }

    capture::Switchboard switchboard{this->dataplane};

private:
    std::vector<Tap> taps_;
    std::vector<std::unique_ptr<capture::Rings>> readers_;
};

using Capture = Tapped<Rig>;
using VerbsCapture = Tapped<VerbsRig>;

TEST_F(Capture, EachPlaceSeesItsOwnLayerBothWaysAndNothingIsAllocated) {
    add_lan_host(2);
    add_fabric_host(2);
    auto& at_lan = add({on(lan)});
    auto& at_fabric = add({on(fabric)});
    auto& at_eth0 = add({.point = on(eth0), .wants_drops = true});
    auto& out_of_ib0 = add({.point = on(ib0), .direction = Direction::out});
    const Buffer outward = udp("198.18.1.2", 1, 300);
    const Buffer inward = udp("198.18.0.2", 2);
    const Buffer refused = udp("127.0.0.1", 3);
    const Buffer datagram = from_fabric(main.key, Qpn{0x48}, with_ipoib_header(inward));
    lan.inject(from_lan(outward), 100);
    lan.inject(from_lan(refused));
    fabric.inject(datagram);

    const std::size_t before = heap_allocations();
    run();
    EXPECT_EQ(heap_allocations(), before);

    using enum Direction;
    EXPECT_THAT(take(at_lan),
                ElementsAre(Seen{in, from_lan(outward)}, Seen{in, from_lan(refused)}, Seen{out, lan.take().at(0)}));
    EXPECT_THAT(take(at_fabric), ElementsAre(Seen{in, datagram}, Seen{out, fabric.take().at(0)}));
    EXPECT_THAT(take(at_eth0), ElementsAre(cooked(in, outward), cooked(in, refused),
                                           cooked(in, refused, "dropped: ip_bad_destination (in on interface eth0)"),
                                           cooked(out, aged(inward))));
    EXPECT_THAT(take(out_of_ib0), ElementsAre(cooked(out, aged(outward))));
}

TEST_F(Capture, TheFilterSeesAllOfAChainAndTheSnapLengthCutsAfterwards) {
    // link[250] = 7
    auto& rings = add({.point = on(lan),
                       .snap = 40,
                       .filter = capture::Filter::parse("00300000000000fa"
                                                        "0015000100000007"
                                                        "0006000000000001"
                                                        "0006000000000000")
                                     .value()});
    const Buffer wanted = from_lan(udp("127.0.0.1", 7, 300));
    lan.inject(from_lan(udp("127.0.0.1", 6, 300)), 36);
    lan.inject(from_lan(udp("127.0.0.1", 7, 200)), 36);
    lan.inject(wanted, 36);
    run();
    EXPECT_THAT(take(rings), ElementsAre(Seen{Direction::in, {wanted.begin(), wanted.begin() + 40}, "", 274}));
}

TEST_F(Capture, ATagThatTheDeviceTookOutIsPutBack) {
    auto& rings = add({.point = on(lan), .wants_drops = true});
    Buffer frame = from_lan(udp("198.18.1.2", 1));
    rte_mbuf* const mbuf = lan.inject(frame);
    mbuf->ol_flags |= RTE_MBUF_F_RX_VLAN_STRIPPED;
    mbuf->vlan_tci = 0x6007;
    run();
    frame.insert(frame.begin() + 12, {0x81, 0, 0x60, 7});
    EXPECT_THAT(take(rings), ElementsAre(Seen{Direction::in, frame},
                                         Seen{Direction::in, frame, "dropped: unknown_vlan (in on port lan)"}));
}

TEST_F(Capture, ADropIsShownAsItArrivedHoweverFarItWasUnwrapped) {
    auto& at_fabric = add_drops(on(fabric));
    auto& at_ib0 = add_drops(on(ib0));
    auto& elsewhere = add_drops(on(lan));
    auto& everywhere = add_drops({Tap::Scope::gateway});
    const Buffer packet = udp("203.0.113.9", 1);
    const Buffer unrouted = from_fabric(main.key, Qpn{0x48}, with_ipoib_header(packet));
    const Buffer misaddressed = from_fabric(main.key, Qpn{0x77}, with_ipoib_header(packet));
    for (const Buffer& frame : {misaddressed, unrouted, unrouted}) {  // the last is familiar
        fabric.inject(frame);
        run();
    }
    const Seen as_frame{Direction::in, unrouted, "dropped: no_route (in on port fabric)"};
    const Seen as_packet = cooked(Direction::in, packet, "dropped: no_route (in on interface ib0)");
    Seen early{Direction::in, misaddressed, "dropped: unknown_qp (in on port fabric)"};
    EXPECT_THAT(take(at_fabric), ElementsAre(early, as_frame, as_frame));
    EXPECT_THAT(take(at_ib0), ElementsAre(as_packet, as_packet));
    EXPECT_THAT(take(elsewhere), IsEmpty());
    early.bytes = from_hex("0000 0001 0006 020000000002 0000");
    append(early.bytes, Bytes{misaddressed}.subspan(12));
    EXPECT_THAT(take(everywhere), ElementsAre(early, as_packet, as_packet));
}

TEST_F(Capture, ADropAfterFramingBelongsToTheWayOut) {
    add_fabric_host(2);
    auto& at_fabric = add_drops(on(fabric));
    auto& at_ib0 = add_drops(on(ib0));
    auto& at_lan = add_drops(on(lan));
    const Buffer packet = udp("198.18.1.2", 1);
    while (dataplane.dropped(Drop::tx_queue_full) == 0) {
        lan.inject(from_lan(packet));
        run();
    }
    fabric.take();
    const Seen frame = take(at_fabric).at(0);
    EXPECT_EQ(frame.comment, "dropped: tx_queue_full (out on port fabric)");
    EXPECT_EQ(unwrap(frame.bytes), aged(packet));
    EXPECT_THAT(take(at_ib0),
                ElementsAre(cooked(Direction::out, aged(packet), "dropped: tx_queue_full (out on interface ib0)")));
    EXPECT_THAT(take(at_lan), IsEmpty());
}

TEST_F(Capture, HeldPacketsKeepTheirNotesAndAReusedBufferDoesNot) {
    const Buffer packet = udp("198.18.1.9", 1);
    auto& everywhere = add_drops({Tap::Scope::gateway});
    lan.inject(from_lan(packet));
    run();
    dataplane.channel().route(eth0, EtherType::ipv4, packet);
    run();
    dataplane.channel().settle(only<event::Miss>(take_events()).at(0).destination);
    run();
    EXPECT_THAT(take(everywhere),
                ElementsAre(cooked(Direction::in, aged(packet), "dropped: unresolved (in on interface eth0)"),
                            cooked(Direction::out, packet, "dropped: unresolved (out on interface eth0)")));
    take_events();

    dataplane.worker(0).drop(copy_to_mbuf(packet, lan.port().device().pool().get()).release(), Drop::no_buffer);
    EXPECT_EQ(take(everywhere).at(0).comment, "dropped: no_buffer");
}

TEST_F(Capture, AnOldNoteInALaterBufferOfAChainIsIgnored) {
    auto& at_ib0 = add_drops(on(ib0));
    auto& at_lan = add_drops(on(lan));
    Buffer frame = from_lan(udp("198.18.1.2", 1, 200));
    frame[5] = 99;
    rte_mbuf* const later = lan.inject(frame, 100)->next;
    capture::Notes::reserve()->note(later, capture::Sighting::of_packet(later, 1, EtherType::ipv4, Direction::in));
    run();
    EXPECT_THAT(take(at_ib0), IsEmpty());
    EXPECT_THAT(take(at_lan), ElementsAre(Seen{Direction::in, frame, "dropped: foreign_mac (in on port lan)"}));
}

TEST_F(Capture, AMadIsShownWholeThoughItsHeadersWereWrittenOver) {
    auto& at_fabric = add_drops(on(fabric));
    const Mad request{.management_class = ManagementClass::connection};
    const Buffer frame = from_fabric(main.key, general_services_qpn, bytes_of(request));
    fabric.inject(frame);
    run();
    dataplane.channel().receive([&](const Event& event) {
        const OwnedMbuf mbuf{std::get<event::MadArrived>(event).mbuf};
        capture::drop_in_control(dataplane, mbuf.get(), Drop::mad_malformed);
    });
    EXPECT_TRUE(at_fabric[dataplane.worker_count()].peek());
    EXPECT_THAT(take(at_fabric), ElementsAre(Seen{Direction::in, frame, "dropped: mad_malformed (in on port fabric)"}));
    EXPECT_EQ(dataplane.dropped(Drop::mad_malformed), 1U);
}

TEST_F(Capture, AFullRingCostsNoTraffic) {
    constexpr std::size_t count = 1000;
    add_fabric_host(2);
    auto& rings = add({on(lan)});
    for (std::size_t sent = 0; sent < count; ++sent) {
        lan.inject(from_lan(udp("198.18.1.2", 1, 1400)));
    }
    run();
    EXPECT_THAT(fabric.take(), SizeIs(count));
    EXPECT_GT(rings[0].lost(), 0U);
    EXPECT_EQ(take(rings).size() + rings[0].lost(), count);
}

TEST_F(Capture, RingsOutliveAWorkerThatMayStillUseThem) {
    Reclaimer& reclaimer = dataplane.tables().reclaimer;
    std::shared_ptr rings = capture::Rings::map(capture::Rings::allocate({2}).value(), {2}).value();
    const std::weak_ptr watched = rings;
    ASSERT_TRUE(switchboard.publish({{.point = on(lan), .rings = std::move(rings)}}, {}));
    reclaimer.online(1);
    ASSERT_TRUE(switchboard.publish({}, {}));
    EXPECT_EQ(dataplane.worker(1).taps(), nullptr);
    reclaimer.collect();
    EXPECT_FALSE(watched.expired());
    reclaimer.offline(1);
    reclaimer.collect();
    EXPECT_TRUE(watched.expired());
}

TEST_F(VerbsCapture, AnAdaptersPortShowsItsInterfacesPacketsAndWhatIsRefused) {
    start();
    auto& rings = add({.point = {Tap::Scope::adapter, fabric_number}, .wants_drops = true});
    const Buffer inward = udp("198.18.0.2", 1);
    const Buffer too_long = udp("198.18.0.2", 2, 2100);
    for (const Buffer& packet : {inward, too_long}) {
        deliver(packet);
        run();
    }
    send_out(1);
    run();
    EXPECT_THAT(adapter.transmit(), SizeIs(1));
    EXPECT_THAT(take(rings),
                ElementsAre(cooked(Direction::in, inward),
                            cooked(Direction::in, too_long, "dropped: payload_too_long (in on interface ib0)"),
                            cooked(Direction::out, aged(udp("198.18.1.2", 0, 200)))));
}

}  // namespace
}  // namespace isthmus::test
