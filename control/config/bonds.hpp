// Attempts to bond fabric links, which are told why that cannot work.
#pragma once

#include "control/config/keys.hpp"

namespace isthmus::config {

/// For keys such as `bonds`.
Refusal bond_refusal();
/// Reports a word that asks for a bond, such as bond0 or 802.3ad.
bool refuse_bond_word(const Value& value);
/// Reports a list of several links where one belongs.
bool refuse_bond_members(const Value& value);

}  // namespace isthmus::config
