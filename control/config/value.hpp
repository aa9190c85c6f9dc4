// A node of the document together with the key it stands under, and the place to complain about it.
#pragma once

#include "control/config/spelling.hpp"
#include "control/config/yaml.hpp"

namespace isthmus::config {

/// A view, cheap to copy. What asks for a shape that the node lacks reports the error and gets nothing.
class Value {
public:
    /// The document's root.
    Value(const Document& document, Report& report) : Value{&document, &report, &document.root, nullptr} {}

    Position position() const { return node_->position; }
    /// The key as a value of its own. A list's items have the list's key; the root stands for itself.
    Value key() const { return {document_, report_, key_ != nullptr ? key_ : node_, key_}; }
    /// Empty unless this is a scalar.
    std::string_view text() const { return is_scalar() ? document_->text_of(*node_) : std::string_view{}; }

    bool is_scalar() const { return node_->kind == TreeNode::Kind::scalar; }
    bool is_map_or_null() const { return node_->kind == TreeNode::Kind::map || node_->kind == TreeNode::Kind::null; }

    /// Null counts as an empty map.
    std::vector<Value> entries() const;
    /// Null counts as an empty list, and any other value as a list of one.
    std::vector<Value> items() const;
    /// The same, of which no more than `limit` are allowed.
    std::vector<Value> items(std::size_t limit) const;

    /// Reports that the value is not `what`.
    std::nullopt_t expected(std::string_view what) const;

    template <class... Args>
    std::nullopt_t error(fmt::format_string<Args...> format, Args&&... args) const {
        report_->error(position(), format, std::forward<Args>(args)...);
        return std::nullopt;
    }

    template <class... Args>
    void warning(fmt::format_string<Args...> format, Args&&... args) const {
        report_->warning(position(), format, std::forward<Args>(args)...);
    }

    Report& report() const { return *report_; }

private:
    Value(const Document* document, Report* report, const TreeNode* node, const TreeNode* key)
        : document_{document}, report_{report}, node_{node}, key_{key} {}

    std::string description() const;

    const Document* document_;
    Report* report_;
    const TreeNode* node_;
    const TreeNode* key_;
};

}  // namespace isthmus::config
