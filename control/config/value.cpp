#include "control/config/value.hpp"

namespace isthmus::config {

std::vector<Value> Value::entries() const {
    std::vector<Value> result;
    if (!is_map_or_null()) {
        expected("a map of 'key: value' pairs");
        return result;
    }
    result.reserve(node_->size / 2);
    for (std::size_t i = 0; i < node_->size; i += 2) {
        result.push_back({document_, report_, &document_->child(*node_, i + 1), &document_->child(*node_, i)});
    }
    return result;
}

std::vector<Value> Value::items() const {
    std::vector<Value> result;
    if (node_->kind == TreeNode::Kind::list) {
        result.reserve(node_->size);
        for (std::size_t i = 0; i < node_->size; ++i) {
            result.push_back({document_, report_, &document_->child(*node_, i), key_});
        }
    } else if (is_scalar() || node_->size > 0) {
        result.push_back(*this);
    }
    return result;
}

std::vector<Value> Value::items(std::size_t limit) const {
    std::vector<Value> result = items();
    if (result.size() > limit) {
        result[limit].error("{} takes at most {} items, not {}", quote(key().text()), limit, result.size());
        result.erase(result.begin() + static_cast<std::ptrdiff_t>(limit), result.end());
    }
    return result;
}

std::nullopt_t Value::expected(std::string_view what) const {
    if (key_ == nullptr || key_ == node_) {
        return error("expected {}, found {}", what, description());
    }
    return error("{}: expected {}, found {}", excerpt(key().text()), what, description());
}

std::string Value::description() const {
    switch (node_->kind) {
    case TreeNode::Kind::scalar:
        return quote(text());
    case TreeNode::Kind::list:
        return "a list";
    case TreeNode::Kind::map:
        return "a map";
    case TreeNode::Kind::null:
        break;
    }
    return "nothing";
}

}  // namespace isthmus::config
