// A packet as it passed a port or an interface, and the ways of showing that under a link type. No payload is copied.
#pragma once

#include <optional>

#include "dataplane/dpdk/mbuf.hpp"
#include "lib/capture/filter.hpp"
#include "lib/capture/record.hpp"
#include "lib/net/headers.hpp"

namespace isthmus::capture {

/// A port sees frames, and an interface packets without link headers.
enum class Layer : std::uint8_t { frame, packet };

struct Sighting {
    Layer layer{};
    Direction direction{};
    std::uint16_t place = 0;           // DPDK's number of the device, or the InterfaceId
    EtherType type{};                  // of a packet
    std::optional<std::uint16_t> tag;  // of a frame, if the device has taken it out
    Bytes head;
    const rte_mbuf* rest = nullptr;
    std::uint32_t size = 0;

    static Sighting of_frame(const rte_mbuf* mbuf, std::uint16_t device, Direction direction);
    static Sighting of_packet(const rte_mbuf* mbuf, std::uint16_t interface, EtherType type, Direction direction);
};

/// Room for showing one sighting at a time.
class View {
public:
    static constexpr std::size_t most_buffers = 80;

    /// Valid until the next call. Absent for a lab frame that holds no InfiniBand packet.
    std::optional<Pieces> show(const Sighting& sighting, DataLink link_type);

private:
    /// The first `header_size` bytes of `header_`, then `size` bytes of the sighting from `offset`.
    Pieces join(std::size_t header_size, const Sighting& sighting, std::size_t offset, std::size_t size);
    Pieces as_ethernet(const Sighting& sighting);
    Pieces as_cooked(const Sighting& sighting);
    std::optional<Pieces> as_infiniband(const Sighting& sighting);

    std::array<std::uint8_t, 16> header_{};
    std::array<Bytes, 1 + most_buffers> parts_;
};

}  // namespace isthmus::capture
