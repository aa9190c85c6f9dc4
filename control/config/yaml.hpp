// A YAML document as a compact tree: 20 bytes a node, where libyaml's own takes over a hundred.
#pragma once

#include <deque>

#include "control/config/report.hpp"

namespace isthmus::config {

struct TreeNode {
    enum class Kind : std::uint8_t { null, scalar, list, map };

    Position position;
    std::uint32_t first = 0;  // a scalar's place in Document::text, a collection's in Document::children
    std::uint32_t size = 0;
    Kind kind = Kind::null;
};

/// Aliases and merge keys are resolved. A map's children are key, value, key, value; its keys are distinct scalars.
struct Document {
    TreeNode root;
    std::deque<TreeNode> children;
    std::string text;

    std::string_view text_of(const TreeNode& scalar) const {
        return std::string_view{text}.substr(scalar.first, scalar.size);
    }
    const TreeNode& child(const TreeNode& collection, std::size_t index) const {
        return children[collection.first + index];
    }
};

/// Gives nothing after a fault that makes the rest unreadable.
std::optional<Document> parse_yaml(std::string text, Report& report);

}  // namespace isthmus::config
