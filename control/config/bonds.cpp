#include "control/config/bonds.hpp"

#include <algorithm>
#include <array>

namespace isthmus::config {

Refusal bond_refusal() {
    return {{"bond", "lacp", "slave"},
            "LACP is an Ethernet protocol, which InfiniBand and IPoIB links do not carry; use a port for each link and "
            "routes with several 'via', two gateways with 'failover', or on Ethernet a net_bonding device"};
}

bool refuse_bond_word(const Value& value) {
    constexpr std::array words{"bond", "bonding", "net_bonding", "lacp", "802.3ad", "active-backup"};
    std::string word = lower_case(value.text().substr(0, value.text().find(',')));
    word.erase(word.find_last_not_of("0123456789") + 1);
    const bool is_bond = std::ranges::count(words, word) != 0;
    if (is_bond) {
        value.error("{} is not possible: {}", quote(value.text()), bond_refusal().reason);
    }
    return is_bond;
}

bool refuse_bond_members(const Value& value) {
    const bool is_bond = !value.is_scalar() && !value.is_map_or_null() && value.items().size() > 1;
    if (is_bond) {
        value.error("several links cannot be made one: {}", bond_refusal().reason);
    }
    return is_bond;
}

}  // namespace isthmus::config
