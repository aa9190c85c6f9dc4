// The interpreter against libpcap's, and what the validator refuses.
#include <gmock/gmock.h>
#include <pcap/pcap.h>

#include <random>

#include "cli/capture/expression.hpp"

namespace isthmus::capture {
namespace {

using Program = std::vector<Filter::Instruction>;
using testing::HasSubstr;

constexpr Filter::Instruction accept{BPF_RET | BPF_K, 0, 0, 1};

/// Mostly IPv4 with a few small values in each field, so that every expression meets both outcomes.
std::vector<std::uint8_t> random_frame(std::mt19937& chance) {
    std::vector<std::uint8_t> frame(64);
    std::ranges::generate(frame, [&] { return chance() % 3; });
    if (chance() % 4 != 0) {
        frame[12] = 8;
        frame[13] = frame[20] = frame[21] = 0;
        frame[14] = 0x45 + chance() % 3;
        frame[23] = chance() % 2 == 0 ? 6 : 17;
    }
    frame.resize(chance() % 2 == 0 ? frame.size() : chance() % frame.size());
    return frame;
}

TEST(Filter, AgreesWithLibpcapHoweverThePacketIsCut) {
    std::mt19937 chance{1};
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> compiler{pcap_open_dead(DLT_EN10MB, 65535), pcap_close};
    for (const char* expression :
         {"udp", "tcp port 257 or udp portrange 1-2", "net 1.0.0.0/8 and not dst host 1.1.1.1", "len > 100",
          "ether[0] & 1 != 0", "ip[8] + ip[1] * ip[4] - ip[5] >= ip[2]",
          "ether[0:4] / ether[5] > ether[6:2] % ether[9]",
          "(ether[0] << ether[1] | ether[2] ^ ether[3]) >> ether[4] = (ether[5] & ether[6])", "-ether[1] > 5",
          "ether[ether[0] + 60:2] != 0", "ether[0] * 3 + 1 > ether[1] % 2 + len / 50"}) {
        const Filter filter = Filter::parse(compile(expression, DataLink::ethernet).value().to_text()).value();
        bpf_program reference{};
        ASSERT_EQ(pcap_compile(compiler.get(), &reference, expression, 1, PCAP_NETMASK_UNKNOWN), 0);
        std::array<unsigned, 2> outcomes{};
        for (int round = 0; round < 3000; ++round) {
            const std::vector<std::uint8_t> frame = random_frame(chance);
            const std::size_t cut = chance() % (frame.size() + 1);
            const std::array parts{Bytes{frame}.first(cut), Bytes{}, Bytes{frame}.subspan(cut)};
            const auto wire_size = static_cast<std::uint32_t>(frame.size() + chance() % 100);
            const pcap_pkthdr header{.caplen = static_cast<std::uint32_t>(frame.size()), .len = wire_size};
            const bool expected = pcap_offline_filter(&reference, &header, frame.data()) != 0;
            ASSERT_EQ(filter.accepts({parts, wire_size}), expected) << expression << " in round " << round;
            ++outcomes.at(expected ? 1 : 0);
        }
        EXPECT_THAT(outcomes, testing::Each(testing::Gt(0U))) << expression;
        pcap_freecode(&reference);
    }
}

TEST(Filter, RefusesWhatCouldLoopOrStray) {
    for (const Program& program : std::vector<Program>{
             {{BPF_JMP | BPF_JA, 0, 0, UINT32_MAX}, accept},
             {{BPF_JMP | BPF_JA, 0, 0, 1}, accept},
             {{BPF_JMP | BPF_JEQ, 1, 0, 0}, accept},
             {{BPF_JMP | BPF_JEQ | BPF_X, 0, 1, 0}, accept},
             {{BPF_ST, 0, 0, BPF_MEMWORDS}, accept},
             {{BPF_LDX | BPF_MEM, 0, 0, BPF_MEMWORDS}, accept},
             {{BPF_LD | BPF_MEM | BPF_H, 0, 0, 99}, accept},
             {{0x100 | BPF_ST, 0, 0, 99}, accept},
             {accept, {BPF_LD, 0, 0, 0}},
             Program(Filter::longest + 1, accept),
         }) {
        EXPECT_FALSE(Filter::validate(program)) << program.front().code;
    }
    EXPECT_TRUE(Filter::validate(Program(Filter::longest, accept)));
    for (const char* text : {"0006", "00060000000000010", "0006000000000x01", "-006000000000001"}) {
        EXPECT_FALSE(Filter::parse(text)) << text;
    }
}

TEST(Filter, ExpressionsThatCannotWorkSayWhatDoes) {
    const auto cause = [](const char* text, DataLink link_type) { return compile(text, link_type).error().message; };
    EXPECT_THAT(cause("ip protochain 6", DataLink::ethernet), HasSubstr("`proto`"));
    EXPECT_THAT(cause("inbound", DataLink::ethernet), HasSubstr("--direction"));
    EXPECT_THAT(cause("udp", DataLink::infiniband), HasSubstr("link[N]"));
    EXPECT_TRUE(compile("inbound", DataLink::cooked));
}

}  // namespace
}  // namespace isthmus::capture
