// The writer's side of the trie.
#include "lib/route/prefix_trie.hpp"

#include <algorithm>
#include <vector>

namespace isthmus {
namespace {

unsigned shared_bits(std::uint32_t left, std::uint32_t right) {
    return std::countl_zero(left ^ right);
}

unsigned shared_bits(Uint128 left, Uint128 right) {
    const auto high = static_cast<std::uint64_t>((left ^ right) >> 64);
    return high != 0 ? std::countl_zero(high) : 64 + std::countl_zero(static_cast<std::uint64_t>(left ^ right));
}

void free_node(const void* node) {
    ::operator delete(const_cast<void*>(node));
}

}  // namespace

/// A prefix that ends within a node's six bits.
template <class Key>
struct PrefixTrie<Key>::Rule {
    Value value;
    std::uint8_t length;
    std::uint8_t first_slot;

    /// The depth of the node that holds a prefix of this length.
    static unsigned home(unsigned length) { return length == 0 ? 0 : (length - 1) / stride * stride; }
};

/// A node unpacked for changing.
template <class Key>
struct PrefixTrie<Key>::Draft {
    Key prefix;
    unsigned depth;
    std::vector<Rule> rules;  // shortest first
    std::array<Node*, slot_count> children{};

    Draft(Key key, unsigned node_depth) : prefix(key & leading_ones<Key>(node_depth)), depth(node_depth) {}

    explicit Draft(const Node& node)
        : prefix(node.prefix), depth(node.depth), rules(node.rules(), node.rules() + node.rule_count) {
        for (unsigned slot = 0; slot < slot_count; ++slot) {
            children[slot] = node.run_at(slot).child.load(std::memory_order_relaxed);
        }
    }

    void set_rule(Key key, unsigned length, Value value) {
        const Rule rule{value, static_cast<std::uint8_t>(length), static_cast<std::uint8_t>(slot_of(key, depth))};
        std::erase_if(rules, [&](const Rule& r) { return r.length == rule.length && r.first_slot == rule.first_slot; });
        if (value != nullptr) {
            rules.insert(std::ranges::upper_bound(rules, rule.length, {}, &Rule::length), rule);
        }
    }

    /// A node with nothing to decide is left out: the result is then its only child, or null.
    Node* build() const {
        if (rules.empty() && std::ranges::count(children, nullptr) >= slot_count - 1) {
            const auto child = std::ranges::find_if(children, [](const Node* node) { return node != nullptr; });
            return child == children.end() ? nullptr : *child;
        }
        std::array<Value, slot_count> values{};
        for (const Rule& rule : rules) {
            std::fill_n(&values[rule.first_slot], 1U << (depth + stride - rule.length), rule.value);
        }
        std::uint64_t starts = 1;
        for (unsigned slot = 1; slot < slot_count; ++slot) {
            starts = starts << 1 | (values[slot] != values[slot - 1] || children[slot] != children[slot - 1]);
        }
        const std::size_t size = sizeof(Node) + std::popcount(starts) * sizeof(Run) + rules.size() * sizeof(Rule);
        Node* node =
            new (::operator new(size)) Node{prefix, leading_ones<Key>(depth), starts, static_cast<std::uint8_t>(depth),
                                            static_cast<std::uint8_t>(rules.size())};
        for (unsigned slot = 0; slot < slot_count; ++slot) {
            new (&node->run_at(slot)) Run{values[slot], children[slot]};
        }
        std::uninitialized_copy(rules.begin(), rules.end(), node->rules());
        return node;
    }
};

template <class Key>
PrefixTrie<Key>::~PrefixTrie() {
    destroy(root_.load(std::memory_order_relaxed));
}

template <class Key>
void PrefixTrie<Key>::set(Key prefix, unsigned length, Value value) {
    update(root_, prefix & leading_ones<Key>(length), length, value);
}

template <class Key>
void PrefixTrie<Key>::update(Link& link, Key prefix, unsigned length, Value value) {
    Node* const node = link.load(std::memory_order_relaxed);
    if (node == nullptr || node->depth > Rule::home(length) || !node->covers(prefix)) {
        if (value != nullptr) {
            link.store(graft(node, prefix, length, value), std::memory_order_release);
        }
        return;
    }
    if (node->depth == Rule::home(length)) {
        Draft draft{*node};
        draft.set_rule(prefix, length, value);
        replace(link, draft);
        return;
    }
    const unsigned slot = slot_of(prefix, node->depth);
    Link& child = node->run_at(slot).child;
    if (child.load(std::memory_order_relaxed) != nullptr) {
        update(child, prefix, length, value);
        if (child.load(std::memory_order_relaxed) == nullptr) {
            replace(link, Draft{*node});
        }
    } else if (value != nullptr) {
        Draft draft{*node};
        draft.children[slot] = graft(nullptr, prefix, length, value);
        replace(link, draft);
    }
}

template <class Key>
void PrefixTrie<Key>::replace(Link& link, const Draft& draft) {
    collector_.retire({link.exchange(draft.build(), std::memory_order_release), free_node});
}

/// A tree that holds `subtree` and a prefix that does not belong inside it.
template <class Key>
typename PrefixTrie<Key>::Node* PrefixTrie<Key>::graft(Node* subtree, Key prefix, unsigned length, Value value) {
    const unsigned home = Rule::home(length);
    const unsigned fork = subtree == nullptr ? home : shared_bits(subtree->prefix, prefix) / stride * stride;
    Draft draft{prefix, std::min(home, fork)};
    if (subtree != nullptr) {
        draft.children[slot_of(subtree->prefix, draft.depth)] = subtree;
    }
    if (draft.depth == home) {
        draft.set_rule(prefix, length, value);
    } else {
        draft.children[slot_of(prefix, draft.depth)] = graft(nullptr, prefix, length, value);
    }
    return draft.build();
}

template <class Key>
void PrefixTrie<Key>::destroy(Node* subtree) {
    if (subtree != nullptr) {
        for (const Run& run :
             std::span{subtree->runs(), static_cast<std::size_t>(std::popcount(subtree->run_starts))}) {
            destroy(run.child.load(std::memory_order_relaxed));
        }
        free_node(subtree);
    }
}

template class PrefixTrie<std::uint32_t>;
template class PrefixTrie<Uint128>;

}  // namespace isthmus
