// Reads netlink messages.
#pragma once

#include <libmnl/libmnl.h>

#include <algorithm>
#include <map>

#include "lib/net/address.hpp"

namespace isthmus::kernel {

/// The attributes of a message or of a nest, by type.
class Attributes {
public:
    explicit Attributes(Bytes payload) { mnl_attr_parse_payload(payload.data(), payload.size(), collect, this); }
    template <class Header>
    static Attributes behind(const nlmsghdr& message) {
        const Bytes payload{static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(&message)),
                            mnl_nlmsg_get_payload_len(&message)};
        return Attributes{payload.subspan(std::min<std::size_t>(MNL_ALIGN(sizeof(Header)), payload.size()))};
    }

    Bytes operator[](unsigned type) const {
        const auto found = values_.find(type);
        return found == values_.end() ? Bytes{} : found->second;
    }
    template <class T>
    std::optional<T> get(unsigned type) const {
        const Bytes value = (*this)[type];
        return value.size() == sizeof(T) ? std::optional{load<T>(value.data())} : std::nullopt;
    }
    std::string text(unsigned type) const {
        const Bytes value = (*this)[type];
        return {value.begin(), std::ranges::find(value, 0)};
    }
    std::optional<IpAddress> address(unsigned type) const {
        const auto ipv4 = get<Be32>(type);
        return ipv4 ? IpAddress::from_ipv4(*ipv4) : get<IpAddress>(type);
    }

private:
    static int collect(const nlattr* attribute, void* self) {
        static_cast<Attributes*>(self)->values_[mnl_attr_get_type(attribute)] = {
            static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute)), mnl_attr_get_payload_len(attribute)};
        return MNL_CB_OK;
    }

    std::map<unsigned, Bytes> values_;
};

template <class Header>
Header header_of(const nlmsghdr& message) {
    return load<Header>(mnl_nlmsg_get_payload(&message));
}

}  // namespace isthmus::kernel
