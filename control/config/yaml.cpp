#include "control/config/yaml.hpp"

#include <memory_resource>
#include <unordered_map>

#include "control/config/source.hpp"
#include "control/config/spelling.hpp"
#include "control/config/yaml_events.hpp"

namespace isthmus::config {
namespace {

using Kind = TreeNode::Kind;

constexpr std::size_t max_depth = 32;

/// Ends the reading, once the cause is in the report.
struct Stop {};

bool means_null(std::string_view plain) {
    return plain.empty() || plain == "~" || plain == "null" || plain == "Null" || plain == "NULL";
}

class TreeBuilder {
public:
    explicit TreeBuilder(Report& report) : report_{report} {}

    Document& document() { return document_; }
    bool is_complete() const { return is_complete_; }

    void take(const YamlEvent& event) {
        using enum YamlEvent::Kind;
        switch (event.kind) {
        case document_start:
            if (is_complete_) {
                stop(event.position, stray_text);
            }
            break;
        case document_end:
            is_complete_ = true;
            break;
        case scalar:
            add_scalar(event);
            break;
        case alias:
            add_alias(event);
            break;
        case list_start:
            open(Kind::list, event);
            break;
        case map_start:
            open(Kind::map, event);
            break;
        case collection_end:
            close();
            break;
        case fault:
            stop(event.position, event.text);
        case stream_end:
            break;
        }
    }

private:
    struct Anchored {
        TreeNode node;
        std::size_t weight = 0;  // about the bytes it would take written out; 0 until it is complete
    };
    struct Open {
        TreeNode node;
        Anchored* anchor = nullptr;
        std::size_t first_pending = 0;
        std::size_t weight = 1;
    };
    using SeenKeys = std::pmr::unordered_map<std::string_view, Position>;

    [[noreturn]] void stop(Position position, std::string_view cause) {
        report_.error(position, "{}", cause);
        throw Stop{};
    }

    bool is_at_map_value() const {
        return !open_.empty() && open_.back().node.kind == Kind::map &&
               (pending_.size() - open_.back().first_pending) % 2 == 1;
    }

    /// Checks the tag, and makes a place for the anchor if there is one.
    Anchored* begin_node(const YamlEvent& event) {
        if (event.tag.size() > 1 && !event.tag.starts_with("tag:yaml.org,2002:")) {
            stop(event.position, fmt::format("the YAML tag {} is not supported", quote(event.tag)));
        }
        return event.anchor.empty() ? nullptr : anchor_named_[std::string{event.anchor}] = &anchors_.emplace_back();
    }

    void add_scalar(const YamlEvent& event) {
        Anchored* const anchor = begin_node(event);
        if (event.is_plain && means_null(event.text)) {
            // An empty value has no place of its own.
            add({.position = is_at_map_value() ? pending_.back().position : event.position}, anchor, 1);
            return;
        }
        std::string_view text = event.text;
        if (event.is_plain && text.size() > 1 && text.ends_with(':') && !text.ends_with("::") && !open_.empty() &&
            open_.back().node.kind == Kind::map && !is_at_map_value()) {
            text.remove_suffix(1);  // a key with no value, as in "{blue:}"
        }
        const TreeNode node{event.position, static_cast<std::uint32_t>(document_.text.size()),
                            static_cast<std::uint32_t>(text.size()), Kind::scalar};
        document_.text += text;
        add(node, anchor, 1 + text.size());
    }

    void add_alias(const YamlEvent& event) {
        const auto named = anchor_named_.find(std::string{event.anchor});
        if (named == anchor_named_.end()) {
            stop(event.position, fmt::format("no anchor {} stands before this alias", quote(event.anchor)));
        }
        auto [node, weight] = *named->second;
        if (weight == 0) {
            stop(event.position, "this alias stands inside the value it refers to");
        }
        aliased_weight_ += weight;
        if (aliased_weight_ > max_file_size) {
            stop(event.position, fmt::format("aliases expand to more than the limit of {} MiB", max_file_size >> 20));
        }
        node.position = event.position;
        add(node, nullptr, weight);
    }

    void add(const TreeNode& node, Anchored* anchor, std::size_t weight) {
        if (anchor != nullptr) {
            *anchor = {node, weight};
        }
        if (open_.empty()) {
            document_.root = node;
        } else {
            pending_.push_back(node);
            open_.back().weight += weight;
        }
    }

    void open(Kind kind, const YamlEvent& event) {
        if (open_.size() == max_depth) {
            stop(event.position, fmt::format("lists and maps are nested more than {} deep", max_depth));
        }
        open_.push_back({{.position = event.position, .kind = kind}, begin_node(event), pending_.size()});
    }

    void close() {
        auto [node, anchor, first_pending, weight] = open_.back();
        open_.pop_back();
        const auto children = std::span{pending_}.subspan(first_pending);
        node.first = document_.children.size();
        if (node.kind == Kind::map) {
            store_entries(children);
        } else {
            document_.children.insert(document_.children.end(), children.begin(), children.end());
        }
        node.size = document_.children.size() - node.first;
        pending_.resize(first_pending);
        add(node, anchor, weight);
    }

    void store_entry(TreeNode key, TreeNode value) {
        document_.children.push_back(key);
        document_.children.push_back(value);
    }

    void store_entries(std::span<const TreeNode> children) {
        std::array<std::byte, 1024> space;  // a route's keys fit, and there may be a million routes
        std::pmr::monotonic_buffer_resource memory{space.data(), space.size()};
        SeenKeys seen{&memory};
        TreeNode merged;
        for (std::size_t i = 0; i + 1 < children.size(); i += 2) {
            const TreeNode& key = children[i];
            if (key.kind != Kind::scalar) {
                report_.error(key.position, "a key is expected here; quote it if it is 'null' or starts with ':'");
                continue;
            }
            const auto [first, is_new] = seen.try_emplace(document_.text_of(key), key.position);
            if (!is_new) {
                report_.error(key.position, "duplicate key {}; the first is on line {}", quote(first->first),
                              first->second.line);
            } else if (first->first == "<<") {
                merged = children[i + 1];
            } else {
                store_entry(key, children[i + 1]);
            }
        }
        merge(merged, seen);
    }

    /// A map's own keys win over merged ones, and earlier merged maps over later.
    void merge(const TreeNode& source, SeenKeys& seen) {
        if (source.kind == Kind::list) {
            for (std::size_t i = 0; i < source.size; ++i) {
                merge_map(document_.child(source, i), seen);
            }
        } else if (source.kind != Kind::null) {
            merge_map(source, seen);
        }
    }

    void merge_map(TreeNode map, SeenKeys& seen) {
        if (map.kind != Kind::map) {
            report_.error(map.position, "'<<' merges a map or a list of maps, such as '<<: *common'");
            return;
        }
        for (std::size_t i = 0; i < map.size; i += 2) {
            const TreeNode key = document_.child(map, i);
            if (seen.try_emplace(document_.text_of(key), key.position).second) {
                store_entry(key, document_.child(map, i + 1));
            }
        }
    }

    Report& report_;
    Document document_;
    std::vector<Open> open_;
    std::vector<TreeNode> pending_;  // the children so far of all open collections
    std::deque<Anchored> anchors_;
    std::unordered_map<std::string, Anchored*> anchor_named_;  // the latest of each name
    std::size_t aliased_weight_ = 0;
    bool is_complete_ = false;
};

}  // namespace

std::optional<Document> parse_yaml(std::string text, Report& report) {
    YamlEvents events{std::move(text)};
    TreeBuilder builder{report};
    try {
        for (YamlEvent event = events.next(); event.kind != YamlEvent::Kind::stream_end; event = events.next()) {
            builder.take(event);
        }
    } catch (const Stop&) {
        if (!builder.is_complete() || builder.document().root.kind != Kind::map) {
            return std::nullopt;
        }
    }
    if (builder.document().root.kind == Kind::null) {
        report.error({}, "the file is empty; a configuration starts with 'version: 1'");
        return std::nullopt;
    }
    return std::move(builder.document());
}

}  // namespace isthmus::config
