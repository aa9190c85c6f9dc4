// The two halves of a reliable connection, by themselves and joined by a wire that does its worst.
#include <deque>
#include <random>

#include "lib/rc/rate_control.hpp"
#include "lib/rc/requester.hpp"
#include "lib/rc/responder.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::reliable_test {
namespace {

using namespace std::chrono_literals;
using namespace rc;
using enum Header::Kind;

constexpr std::uint64_t base = 0x7000'0000;
constexpr std::uint32_t key = 0x1234;
constexpr std::uint32_t largest = 65536;
constexpr Psn near_wrap{0xfffff0};

Parameters parameters(std::uint16_t mtu = 256, std::uint8_t retries = 7, std::uint8_t rnr_retries = 7) {
    return {Qpn{9}, near_wrap, near_wrap, mtu, 14, retries, rnr_retries, 2, 2};
}

std::shared_ptr<MemoryRegion> region(bool is_readable = true, bool is_writable = true) {
    return std::make_shared<MemoryRegion>(MemoryRegion{base, key, is_readable, is_writable, Buffer(largest)});
}

Header through_wire(const Header& header) {
    Buffer packet(sizeof(Bth) + header.extension_size());
    header.write(*reinterpret_cast<Bth*>(packet.data()));
    return Header::parse(packet, packet.size() + header.payload_size).value();
}

/// One direction of a connection, with the bytes that the halves themselves never see.
class Link {
public:
    struct Message : Request {
        Buffer bytes;  // to send, or as read
    };

    Link(std::uint16_t mtu, double trouble, unsigned seed)
        : requester_(parameters(mtu)),
          responder_(parameters(mtu), largest, {memory}),
          trouble_(trouble),
          random_(seed) {}

    Message& post(Operation operation, std::uint32_t size) {
        Message& message = posted_.emplace_back(Message{{operation, std::nullopt, size, key, base}});
        if (operation != Operation::read) {
            std::generate_n(std::back_inserter(message.bytes), size, std::ref(random_));
        }
        requester_.post(message);
        return message;
    }

    std::optional<Failure> run() {
        for (; !requester_.is_idle() && !failure_; now_ += 1ms) {
            while (const auto packet = requester_.next_packet(now_)) {
                const Buffer& bytes = static_cast<Message&>(packet->request).bytes;
                const std::size_t size = packet->header.payload_size;
                carry(requests_, packet->header, size == 0 ? Bytes{} : Bytes{bytes}.subspan(packet->offset, size));
                requester_.note_sent(now_);
            }
            respond();
            take_responses();
            note(requester_.on_time(now_));
        }
        return failure_;
    }

    std::shared_ptr<MemoryRegion> memory = region();
    std::vector<Buffer> delivered;
    std::size_t packets = 0;

private:
    using Queue = std::vector<std::pair<Header, Buffer>>;

    bool happens() { return std::bernoulli_distribution{trouble_}(random_); }
    void note(const std::optional<Failure>& failure) { failure_ = failure_ ? failure_ : failure; }

    void carry(Queue& queue, const Header& header, Bytes payload) {
        ++packets;
        for (int copies = happens() ? 0 : happens() ? 2 : 1; copies > 0; --copies) {
            queue.emplace_back(through_wire(header), Buffer(payload.begin(), payload.end()));
        }
        if (queue.size() >= 2 && happens()) {
            std::swap(queue.back(), queue[queue.size() - 2]);
        }
    }

    void respond() {
        for (const auto& [header, payload] : std::exchange(requests_, {})) {
            const auto verdict = responder_.on_request(header, !happens());
            note(verdict.failure);
            if (!verdict.refusal && header.kind == write) {
                std::ranges::copy(payload, verdict.target.begin());
            } else if (!verdict.refusal && header.kind == send) {
                append(header.is_first ? delivered.emplace_back() : delivered.back(), payload);
            }
        }
        for (; responder_.has_reply(); responder_.note_replied()) {
            const auto reply = responder_.next_reply().value();
            carry(responses_, reply.header, reply.payload);
        }
    }

    void take_responses() {
        for (const auto& [header, payload] : std::exchange(responses_, {})) {
            const auto verdict = requester_.on_response(header, now_);
            note(verdict.failure);
            if (verdict.read != nullptr) {
                append(static_cast<Message*>(verdict.read)->bytes, payload);
            }
            while (const Request* done = requester_.take_completed()) {
                EXPECT_EQ(done, &posted_.at(completed_++));
            }
        }
    }

    Requester requester_;
    Responder responder_;
    double trouble_;
    std::mt19937 random_;
    Instant now_;
    std::deque<Message> posted_;
    std::size_t completed_ = 0;
    Queue requests_;
    Queue responses_;
    std::optional<Failure> failure_;
};

TEST(ReliableLink, SizesAroundEachMtuTakeTheFewestPackets) {
    for (std::uint16_t mtu = 256; mtu <= 4096; mtu *= 2) {
        for (const std::uint32_t size : {0U, 1U, mtu - 1U, mtu + 0U, mtu + 1U, 3U * mtu}) {
            Link link{mtu, 0, size};
            const Buffer& sent = link.post(Operation::send, size).bytes;
            ASSERT_FALSE(link.run());
            EXPECT_THAT(link.delivered, testing::ElementsAre(sent));
            const Buffer& written = link.post(Operation::write, size).bytes;
            ASSERT_FALSE(link.run());
            const Buffer& read = link.post(Operation::read, size).bytes;
            ASSERT_FALSE(link.run());
            EXPECT_EQ(read, written);
            EXPECT_EQ(link.packets, 3 * (std::max((size + mtu - 1) / mtu, 1U) + 1)) << size << " at " << mtu;
        }
    }
}

TEST(ReliableLink, AnyTroubleGivesTheRightDataOrARetryError) {
    unsigned failures = 0;
    for (unsigned seed = 0; seed < 300; ++seed) {
        const double trouble = seed % 3 == 0 ? 0.35 : 0.01;
        Link link{1024, trouble, seed};
        std::mt19937 random{seed};
        std::ranges::generate(link.memory->bytes, std::ref(random));
        std::vector<Buffer> sends;
        std::vector<const Link::Message*> reads;
        for (int count = 0; count < 12; ++count) {
            const std::uint32_t size = random() % (count == 5 ? largest : 3000);
            if (random() % 3 == 0) {
                reads.push_back(&link.post(Operation::read, size));
            } else {
                sends.push_back(link.post(Operation::send, size).bytes);
            }
        }
        if (const auto failure = link.run()) {
            EXPECT_TRUE(*failure == Failure::retries_exceeded && trouble > 0.01) << seed << ": " << to_string(*failure);
            ++failures;
            continue;
        }
        EXPECT_EQ(link.delivered, sends) << seed;
        for (const Link::Message* read : reads) {
            EXPECT_TRUE(std::ranges::equal(read->bytes, Bytes{link.memory->bytes}.first(read->size))) << seed;
        }
    }
    EXPECT_TRUE(failures > 0 && failures < 100) << failures;
}

class Responding : public testing::Test {
protected:
    /// The last packet's answer, from a new responder. Only the packets before it may have been given memory.
    static Syndrome answer_to(std::vector<Header> packets, const std::shared_ptr<MemoryRegion>& memory = region()) {
        Responder responder{parameters(), 600, {memory}};
        Responder::Verdict verdict;
        Psn psn = near_wrap;
        for (Header& header : packets) {
            EXPECT_FALSE(verdict.refusal);
            header.psn = std::exchange(psn, psn.next());
            header.wants_ack = true;
            verdict = responder.on_request(header, true);
        }
        const Header reply = responder.next_reply().value().header;
        EXPECT_TRUE(reply.syndrome == Syndrome::ack ||
                    (verdict.failure && verdict.target.empty() && reply.psn == packets.back().psn));
        return reply.syndrome;
    }

    static Header part(Header::Kind kind, bool is_first, bool is_last, std::uint32_t size, std::uint32_t length = 0) {
        return {.kind = kind,
                .is_first = is_first,
                .is_last = is_last,
                .payload_size = size,
                .key = key,
                .length = length,
                .address = base};
    }
};

TEST_F(Responding, AWrongOrderOrLengthIsAnInvalidRequest) {
    const Header first = part(send, true, false, 256);
    const Header middle = part(send, false, false, 256);
    const std::vector<std::vector<Header>> invalid{
        {middle},
        {part(send, false, true, 1)},
        {first, first},
        {first, part(send, true, true, 1)},
        {first, part(write, false, true, 1)},
        {first, part(read_request, true, true, 0, 4)},
        {part(send, true, false, 252)},
        {first, part(send, false, false, 260)},
        {first, part(send, false, true, 0)},
        {part(send, true, true, 257)},
        {first, middle, part(send, false, true, 89)},
        {part(write, true, true, 8, 9)},
        {part(write, true, true, 8, 7)},
        {part(write, true, false, 256, 256)},
        {part(write, true, false, 256, 300), part(write, false, true, 45)},
        {part(write, true, false, 256, 300), part(write, false, false, 256)},
        {part(read_request, true, true, 4, 4)},
        {part(other_request, true, true, 0)},
    };
    for (std::size_t index = 0; index < invalid.size(); ++index) {
        EXPECT_EQ(answer_to(invalid[index]), Syndrome::invalid_request) << index;
    }
    EXPECT_EQ(answer_to({first, middle, part(send, false, true, 88)}), Syndrome::ack);
}

TEST_F(Responding, AWrongKeyRangeOrRightIsAnAccessError) {
    for (const Header::Kind kind : {write, read_request}) {
        const auto at = [&](std::uint64_t address, std::uint32_t with_key = key) {
            Header header = part(kind, true, true, kind == write ? 8 : 0, 8);
            header.address = address;
            header.key = with_key;
            return header;
        };
        EXPECT_EQ(answer_to({at(base + largest - 8)}), Syndrome::ack);
        for (const Header& wrong : {at(base - 1), at(base + largest - 7), at(UINT64_MAX - 3), at(base, key + 1)}) {
            EXPECT_EQ(answer_to({wrong}), Syndrome::access_error);
        }
        EXPECT_EQ(answer_to({at(base)}, region(kind == write, kind != write)), Syndrome::access_error);
        EXPECT_EQ(answer_to({{.kind = kind, .key = key + 1}}), Syndrome::ack);  // of no length
    }
    EXPECT_EQ(answer_to({part(write, true, false, 256, largest + 1)}), Syndrome::access_error);
}

TEST_F(Responding, AGapGetsOneNakAndADuplicateTheNewestAck) {
    Responder responder{parameters(), 600, {}};
    const auto reply_to = [&](std::initializer_list<unsigned> numbers) -> std::optional<std::pair<Syndrome, Psn>> {
        for (const unsigned number : numbers) {
            responder.on_request({.kind = send, .wants_ack = true, .psn = near_wrap + number}, true);
        }
        const auto reply = responder.next_reply();
        responder.note_replied();
        EXPECT_FALSE(responder.has_reply());
        return reply ? std::optional{std::pair{reply->header.syndrome, reply->header.psn}} : std::nullopt;
    };
    EXPECT_EQ(reply_to({0, 1, 2}), std::pair(Syndrome::ack, near_wrap + 2));
    EXPECT_EQ(reply_to({4, 1}), std::pair(Syndrome::sequence_error, near_wrap + 3));
    EXPECT_EQ(reply_to({5, 20}), std::nullopt);
    EXPECT_EQ(reply_to({0}), std::pair(Syndrome::ack, near_wrap + 2));
    EXPECT_EQ(reply_to({3, 5}), std::pair(Syndrome::sequence_error, near_wrap + 4));
}

/// How often one packet is sent to a peer that always gives this answer, or none, and how that ends.
std::pair<unsigned, std::optional<Failure>> tries_against(const Parameters& own, std::optional<Syndrome> answer) {
    Requester requester{own};
    Request request{.size = 1};
    requester.post(request);
    unsigned tries = 0;
    std::optional<Failure> failure;
    for (Instant now; !failure && tries < 20; now += 1ms) {
        failure = requester.on_time(now);
        if (!failure && requester.next_packet(now)) {
            requester.note_sent(now);
            ++tries;
            failure = answer
                          ? requester.on_response({.kind = acknowledgement, .syndrome = *answer, .psn = near_wrap}, now)
                                .failure
                          : std::nullopt;
        }
    }
    return {tries, failure};
}

TEST(Requesting, RetriesAreCountedExactly) {
    const auto ends = [](unsigned tries, std::optional<Failure> failure) { return std::pair{tries, failure}; };
    constexpr Syndrome not_ready{0x2e};
    EXPECT_EQ(tries_against(parameters(256, 0), std::nullopt), ends(1, Failure::retries_exceeded));
    EXPECT_EQ(tries_against(parameters(256, 7), std::nullopt), ends(8, Failure::retries_exceeded));
    EXPECT_EQ(tries_against(parameters(256, 3), Syndrome::sequence_error), ends(4, Failure::retries_exceeded));
    EXPECT_EQ(tries_against(parameters(256, 0, 2), not_ready), ends(3, Failure::rnr_retries_exceeded));
    EXPECT_EQ(tries_against(parameters(256, 0, 7), not_ready), ends(20, std::nullopt));
    EXPECT_EQ(tries_against(parameters(), Syndrome::invalid_request), ends(1, Failure::refused_as_invalid));
    EXPECT_EQ(tries_against(parameters(), Syndrome::access_error), ends(1, Failure::refused_access));
    EXPECT_EQ(tries_against(parameters(), Syndrome::operation_error), ends(1, Failure::remote_operation));
}

TEST(Requesting, TheWindowClosesWithARequestForAnAckAndOnlyWhatWasSentCanBeAcknowledged) {
    Requester requester{parameters()};
    Request request{.size = largest};
    requester.post(request);
    std::vector<Header> sent;
    while (const auto packet = requester.next_packet({})) {
        sent.push_back(packet->header);
        requester.note_sent({});
    }
    ASSERT_EQ(sent.size(), Requester::window);
    EXPECT_TRUE(sent.back().wants_ack);
    EXPECT_FALSE(requester.on_response({.kind = acknowledgement, .psn = sent.back().psn.next()}, {}).is_expected);
    EXPECT_FALSE(requester.next_packet({}));
    EXPECT_EQ(requester.on_response({.kind = read_response, .psn = near_wrap}, {}).failure, Failure::bad_response);
}

TEST(RateControl, NotificationsSlowASenderWhichThenRecovers) {
    RateControl control;
    Instant now = Instant{} + 1h;
    // In Gb/s over 10 ms, of a sender that can do ten.
    const auto rate_with = [&](Duration between_notifications) {
        double bits = 0;
        for (const Instant end = now + 10ms; now < end; now += 1us) {
            if (now.time_since_epoch() % between_notifications == Duration{}) {
                control.on_notification(now);
            }
            control.on_time(now);
            if (control.may_send(now)) {
                control.note_sent(1250, now);
                bits += 10'000;
            }
        }
        return bits / 1e7;
    };
    constexpr Duration never = 7h;
    EXPECT_EQ(rate_with(never), 10);
    const double with_few = rate_with(5ms);
    EXPECT_TRUE(with_few > 5 && with_few < 10) << with_few;
    EXPECT_LT(rate_with(200us), 1);
    EXPECT_GE(control.limit(), 1e6);
    for (int periods = 0; periods < 20; ++periods) {
        rate_with(never);
    }
    EXPECT_EQ(rate_with(never), 10);
    EXPECT_FALSE(control.is_limited());
}

}  // namespace
}  // namespace isthmus::test::reliable_test
