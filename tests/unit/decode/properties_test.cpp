#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <functional>

#include "cli/decode/json.hpp"
#include "cli/decode/text.hpp"
#include "tests/unit/decode/frames.hpp"

namespace isthmus::decoder {
namespace {

std::size_t any_below(std::size_t end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, end));
}

Frame any_good_frame() {
    const Qpn destination = *rc::gen::element(general_services_qpn, test_qpn);
    const Opcode opcode = *rc::gen::element(Opcode::ud_send_only, static_cast<Opcode>(any_below(0x20)),
                                            static_cast<Opcode>(any_below(0x100)));
    const Buffer ipoib = join(Deth{}, IpoibHeader{to_wire(EtherType::ipv6)}, Ipv6Header{});
    return make_frame(*rc::gen::elementOf(all_shapes), opcode,
                      *rc::gen::oneOf(rc::gen::arbitrary<Buffer>(), rc::gen::just(ipoib)), destination);
}

/// As ibdump would record it, with one extension header.
Frame in_erf(const Frame& frame) {
    const bool is_native = frame.encapsulation == Encapsulation::infiniband;
    Buffer record(is_native ? 24 : 26);
    record[8] = 0x80 | (is_native ? 21 : 2);
    store(&record[14], Be16{static_cast<std::uint16_t>(frame.bytes.size())});
    std::ranges::copy(frame.bytes, std::back_inserter(record));
    return {Encapsulation::erf, record};
}

template <class Header>
bool lies_within(const Header* header, Bytes bytes) {
    return header == nullptr ||
           (std::less_equal{}(bytes.data(), bytes_of(*header).data()) &&
            std::less_equal{}(bytes_of(*header).data() + sizeof(Header), bytes.data() + bytes.size()));
}

/// Each prefix gets an allocation of exactly its size, so that a sanitizer sees any read beyond it.
void check_every_prefix(const Frame& frame) {
    for (std::size_t size = 0; size <= frame.bytes.size(); ++size) {
        const Buffer kept(frame.bytes.begin(), frame.bytes.begin() + size);
        for (const std::size_t wire_size : {size, frame.bytes.size()}) {
            const Contents contents = dissect(frame.encapsulation, {kept, wire_size});
            const auto* packet = std::get_if<Packet>(&contents);
            if (packet == nullptr) {
                continue;
            }
            const auto all_within = [&](const auto*... headers) { return (lies_within(headers, kept) && ...); };
            RC_ASSERT(all_within(packet->framing.lrh, packet->framing.udp, packet->bth, packet->deth, packet->reth,
                                 packet->atomic, packet->aeth, packet->atomic_ack, packet->immediate, packet->ieth,
                                 packet->mad));
            RC_ASSERT(packet->icrc != Verdict::ok || packet->framing.claimed_size <= size);
            RC_ASSERT(to_text(*packet).find('\n') == std::string::npos);
            if (packet->bth != nullptr) {
                RC_ASSERT(to_json_line(1, *packet).starts_with(R"({"frame":1,)"));
            }
        }
    }
}

RC_GTEST_PROP(Dissect, StaysWithinArbitraryBytes, (const Buffer& bytes)) {
    using enum Encapsulation;
    for (const auto encapsulation : {ethernet, linux_cooked_v1, linux_cooked_v2, raw_ip, erf, infiniband, ipoib}) {
        check_every_prefix({encapsulation, bytes});
    }
}

RC_GTEST_PROP(Dissect, StaysWithinADamagedFrame, (bool recorded_in_erf)) {
    Frame frame = recorded_in_erf ? in_erf(any_good_frame()) : any_good_frame();
    RC_ASSERT(std::get<Packet>(frame.dissected()).icrc == Verdict::ok);
    for (std::size_t changes = any_below(5); changes > 0; --changes) {
        frame.bytes[any_below(frame.bytes.size())] = any_below(0x100);
    }
    check_every_prefix(frame);
}

RC_GTEST_PROP(Dissect, RejectsAnyFlippedBitOfTheTransport, ()) {
    Frame frame = any_good_frame();
    const Packet good = std::get<Packet>(frame.dissected());
    const std::size_t bth = bytes_of(*good.bth).data() - frame.bytes.data();
    const std::size_t offset = any_below(good.framing.claimed_size - good.framing.bth_offset);
    frame.bytes[bth + offset] ^= 1U << any_below(8);

    const bool is_variant = offset == offsetof(Bth, congestion_and_qpn);
    RC_ASSERT(std::get<Packet>(frame.dissected()).icrc == (is_variant ? Verdict::ok : Verdict::bad));
}

}  // namespace
}  // namespace isthmus::decoder
