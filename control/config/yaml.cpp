#include "control/config/yaml.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <istream>
#include <unordered_map>

#include "control/config/source.hpp"
#include "control/config/spelling.hpp"
#include "control/config/yaml_input.hpp"

namespace isthmus::config {
namespace {

using Kind = TreeNode::Kind;

constexpr std::size_t max_depth = 32;

/// Thrown through yaml-cpp, which has no other way to be stopped, once the cause is in the report.
struct Stop {};

class TreeBuilder final : public YAML::EventHandler {
public:
    TreeBuilder(YamlInput& input, Report& report) : input_{input}, report_{report} {}

    Document& document() { return document_; }
    bool is_complete() const { return is_complete_; }
    Position last_position() const { return last_position_; }
    Position innermost_position() const { return open_.empty() ? last_position_ : open_.back().node.position; }

    void OnDocumentStart(const YAML::Mark& mark) override {
        if (is_complete_) {
            stop(locate(mark), "a second YAML document, or stray text, starts here; the file must hold exactly one");
        }
    }
    void OnDocumentEnd() override { is_complete_ = true; }

    void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        // The mark of an empty value is that of the next token, which may be lines away.
        const Position position = is_at_map_value() ? pending_.back().position : locate(mark);
        add({.position = position}, anchor, 1);
    }

    void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  const std::string& text) override {
        const TreeNode node{locate(mark), static_cast<std::uint32_t>(document_.text.size()),
                            static_cast<std::uint32_t>(text.size()), Kind::scalar};
        check_tag(node.position, tag);
        document_.text += text;
        add(node, anchor, 1 + text.size());
    }

    void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        const Position position = locate(mark);
        if (anchor >= anchors_.size() || anchors_[anchor].weight == 0) {
            stop(position, "this alias stands inside the value it refers to");
        }
        auto [node, weight] = anchors_[anchor];
        aliased_weight_ += weight;
        if (aliased_weight_ > max_file_size) {
            stop(position, fmt::format("aliases expand to more than the limit of {} MiB", max_file_size >> 20));
        }
        node.position = position;
        add(node, YAML::NullAnchor, weight);
    }

    void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open(Kind::list, locate(mark), tag, anchor);
    }
    void OnSequenceEnd() override { close(); }

    void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open(Kind::map, locate(mark), tag, anchor);
    }
    void OnMapEnd() override { close(); }

private:
    struct Anchored {
        TreeNode node;
        std::size_t weight = 0;  // about the bytes it would take written out; 0 until it is complete
    };
    struct Open {
        TreeNode node;
        YAML::anchor_t anchor = YAML::NullAnchor;
        std::size_t first_pending = 0;
        std::size_t weight = 1;
    };
    using SeenKeys = std::unordered_map<std::string_view, Position>;

    [[noreturn]] void stop(Position position, std::string_view cause) {
        report_.error(position, "{}", cause);
        throw Stop{};
    }

    Position locate(const YAML::Mark& mark) { return last_position_ = input_.position(mark.line, mark.column); }

    bool is_at_map_value() const {
        return !open_.empty() && open_.back().node.kind == Kind::map &&
               (pending_.size() - open_.back().first_pending) % 2 == 1;
    }

    void check_tag(Position position, std::string_view tag) {
        if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
            stop(position, fmt::format("the YAML tag {} is not supported", quote(tag)));
        }
    }

    void add(const TreeNode& node, YAML::anchor_t anchor, std::size_t weight) {
        input_.note_progress();
        if (anchor != YAML::NullAnchor) {
            anchors_.resize(std::max(anchors_.size(), anchor + 1));
            anchors_[anchor] = {node, weight};
        }
        if (open_.empty()) {
            document_.root = node;
        } else {
            pending_.push_back(node);
            open_.back().weight += weight;
        }
    }

    void open(Kind kind, Position position, std::string_view tag, YAML::anchor_t anchor) {
        if (open_.size() == max_depth) {
            stop(position, fmt::format("lists and maps are nested more than {} deep", max_depth));
        }
        check_tag(position, tag);
        open_.push_back({{.position = position, .kind = kind}, anchor, pending_.size()});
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
        SeenKeys seen;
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

    YamlInput& input_;
    Report& report_;
    Document document_;
    std::vector<Open> open_;
    std::vector<TreeNode> pending_;  // the children so far of all open collections
    std::vector<Anchored> anchors_;
    std::size_t aliased_weight_ = 0;
    Position last_position_;
    bool is_complete_ = false;
};

std::string_view remedy_for(std::string_view line) {
    if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
        return "indent with spaces, not tabs";
    }
    if (line.find("\u00a0") != std::string_view::npos) {
        return "the line has a no-break space; retype it as a plain one";
    }
    return line.starts_with("```") ? "remove the Markdown fence" : "check the indentation and quotes";
}

/// yaml-cpp names the place where it gave up, in its own terms. The usual slips get their own place and remedy.
Diagnostic explain(const YAML::Exception& fault, const YamlInput& input, const TreeBuilder& builder) {
    const Position position = input.position(fault.mark.line, fault.mark.column);
    if (input.was_cut()) {
        return {builder.innermost_position(),
                "a bracket this long may not open a line or an item; put it on the line of its key"};
    }
    if (fault.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
        return {builder.last_position(), "a quote that opens after this point is never closed"};
    }
    if (fault.msg == YAML::ErrorMsg::END_OF_MAP_FLOW || fault.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW) {
        return {position, fmt::format("a comma or the closing bracket is missing; the bracket opens on line {}",
                                      builder.innermost_position().line)};
    }
    return {position, fmt::format("not valid YAML: {}; {}", excerpt(fault.msg), remedy_for(input.line_at(position)))};
}

}  // namespace

std::optional<Document> parse_yaml(std::string text, Report& report) {
    YamlInput input{std::move(text)};
    std::istream stream{&input};
    TreeBuilder builder{input, report};
    try {
        YAML::Parser parser{stream};
        while (parser.HandleNextDocument(builder)) {
        }
        if (input.was_cut()) {
            report.error(builder.last_position(), "the text here is too long to be one value");
            return std::nullopt;
        }
    } catch (const YAML::Exception& fault) {
        const auto [position, message] = explain(fault, input, builder);
        report.error(position, "{}", message);
        return std::nullopt;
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
