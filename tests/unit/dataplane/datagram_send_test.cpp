// The two ways of framing a datagram, held to each other.
#include <numeric>

#include "dataplane/worker/worker.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

/// How a payload lies in its buffers. Only the first can be framed in place.
enum class Layout : std::uint8_t { with_room, chain, clone, without_headroom, without_tailroom };

/// RoCEv1, IPv4, tagged.
class SendingInEachFraming : public Rig, public testing::WithParamInterface<std::tuple<bool, bool, bool>> {
protected:
    /// Each pad: with less than the CRC kernels fold, with more, and up to the MTU.
    static constexpr std::array<std::size_t, 12> sizes{2, 3, 4, 5, 64, 65, 66, 67, 2045, 2046, 2047, 2048};

    static Buffer payload_of(std::size_t size) {
        Buffer payload(size);
        std::iota(payload.begin(), payload.end(), 1);
        return payload;
    }

    /// The rest of the buffer is not zero, so that a byte which is left unwritten shows.
    rte_mbuf* buffer_with(Bytes bytes, Layout layout = Layout::with_room) {
        rte_mbuf* const mbuf = rte_pktmbuf_alloc(fabric.port().device().pool().get());
        std::memset(mbuf->buf_addr, 0xa5, mbuf->buf_len);
        if (layout == Layout::without_headroom) {
            mbuf->data_off = 0;
        } else if (layout == Layout::without_tailroom) {
            mbuf->data_off = mbuf->buf_len - bytes.size();
        }
        std::ranges::copy(bytes, put(mbuf, mbuf, bytes.size()));
        return mbuf;
    }

    rte_mbuf* lay_out(Bytes payload, Layout layout) {
        if (layout == Layout::chain) {
            rte_mbuf* const first = buffer_with(payload.first(payload.size() / 2));
            rte_pktmbuf_chain(first, buffer_with(payload.subspan(payload.size() / 2)));
            return first;
        }
        if (layout == Layout::clone) {
            return rte_pktmbuf_clone(OwnedMbuf{buffer_with(payload)}.get(), dataplane.spare_pool().get());
        }
        return buffer_with(payload, layout);
    }

    /// The frames of one burst, which has a datagram of each size.
    std::vector<Buffer> send(std::size_t worker, const AddressHandle& handle, Layout layout) {
        std::vector<SendRequest> requests;
        for (const std::size_t size : sizes) {
            requests.push_back({lay_out(payload_of(size), layout), &handle, static_cast<std::uint32_t>(size)});
        }
        roce.post_send(dataplane.worker(worker), requests);
        run();
        std::vector<Buffer> frames;
        for (const OwnedMbuf& frame : fabric.take_mbufs()) {
            EXPECT_EQ(frame->nb_segs == 1, layout == Layout::with_room);
            frames.push_back(copy_from_mbuf(frame.get()));
        }
        return frames;
    }
};

// Each worker counts its own PSNs from zero. So two that send as many must make the same frames, to the ICRC.
TEST_P(SendingInEachFraming, AFrameIsTheSameHoweverItsPayloadLies) {
    const auto [v1, ipv4, tagged] = GetParam();
    const GidKey key{gid(ipv4 ? "192.0.2.9" : "2001:db8::9"), mac(9),
                     VlanId{static_cast<std::uint16_t>(tagged ? 7 : 0)}, v1 ? RoceVersion::v1 : RoceVersion::v2};
    const GidIndex index = roce.add_gid({key, 120}).value();
    ASSERT_TRUE(queue_pair->configure({default_pkey, qkey, 2048, {index}}));
    const AddressVector to{
        .entry = index, .gid = gid(ipv4 ? "192.0.2.2" : "2001:db8::2"), .mac = mac(2), .hop_limit = 64};
    const auto handle = queue_pair->create_address_handle(to, Qpn{0x49}).value();
    const auto headers = HeaderTemplate::for_roce(key, to, {});

    Psn psn;
    for (const Layout layout : {Layout::chain, Layout::clone, Layout::without_headroom, Layout::without_tailroom}) {
        SCOPED_TRACE(static_cast<int>(layout));
        const std::vector<Buffer> in_place = send(0, *handle, Layout::with_room);
        const std::vector<Buffer> whole = send(1, *handle, layout);
        ASSERT_EQ(in_place.size(), sizes.size());
        ASSERT_EQ(whole.size(), sizes.size());
        for (std::size_t i = 0; i < sizes.size(); ++i, psn = psn.next()) {
            SCOPED_TRACE(sizes[i]);
            EXPECT_EQ(whole[i], in_place[i]);

            const Bytes frame = in_place[i];
            Buffer padded = payload_of(sizes[i]);
            padded.resize((sizes[i] + 3) / 4 * 4);
            ASSERT_EQ(frame.size(), headers.size() + padded.size() + icrc_size);
            const Bth& bth = *header_at<Bth>(frame, headers.size_through_bth() - sizeof(Bth));
            EXPECT_EQ(bth.psn(), psn);
            EXPECT_EQ(bth.pad_count(), padded.size() - sizes[i]);
            EXPECT_TRUE(std::ranges::equal(frame.subspan(headers.size(), padded.size()), padded));
            EXPECT_TRUE(Icrc(key.network_type(), frame.subspan(headers.link_header_size())).verifies());
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Roce, SendingInEachFraming,
                         testing::Combine(testing::Bool(), testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace isthmus::test
