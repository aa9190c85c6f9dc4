// The writer's side of the trie.
#include "lib/route/prefix_trie.hpp"

#include <algorithm>
#include <vector>

#include "lib/base/table_memory.hpp"

namespace isthmus {
namespace {

// About as much memory as the index itself.
constexpr std::size_t least_indexed_nodes = 16384;

unsigned shared_bits(std::uint32_t left, std::uint32_t right) {
    return std::countl_zero(left ^ right);
}

unsigned shared_bits(Uint128 left, Uint128 right) {
    const auto high = static_cast<std::uint64_t>((left ^ right) >> 64);
    return high != 0 ? std::countl_zero(high) : 64 + std::countl_zero(static_cast<std::uint64_t>(left ^ right));
}

/// Between host and network order, either way.
std::uint32_t swapped(std::uint32_t key) {
    return network_order(key);
}

Uint128 swapped(Uint128 key) {
    return std::bit_cast<Uint128>(to_bytes(key));
}

constexpr std::size_t node_alignment = 64;

/// A store would take the line out of the readers' caches.
template <class T>
void store_if_new(std::atomic<T>& place, T value) {
    if (place.load(std::memory_order_relaxed) != value) {
        place.store(value, std::memory_order_release);
    }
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
        : prefix(swapped(node.prefix)), depth(node.depth), rules(node.rules(), node.rules() + node.rule_count) {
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
};

template <class Key>
std::size_t PrefixTrie<Key>::Node::size() const {
    const std::size_t used = sizeof(Node) + std::popcount(run_ends) * sizeof(Run) + rule_count * sizeof(Rule);
    return (used + node_alignment - 1) / node_alignment * node_alignment;  // the pools align only such sizes
}

template <class Key>
void PrefixTrie<Key>::free_node(const void* node) {
    table_memory().deallocate(const_cast<void*>(node), static_cast<const Node*>(node)->size(), node_alignment);
}

/// A node with nothing to decide is left out: the result is then its only child, or null.
template <class Key>
typename PrefixTrie<Key>::Node* PrefixTrie<Key>::build(const Draft& draft) {
    const auto& [prefix, depth, rules, children] = draft;
    if (rules.empty() && std::ranges::count(children, nullptr) >= slot_count - 1) {
        const auto child = std::ranges::find_if(children, [](const Node* node) { return node != nullptr; });
        return child == children.end() ? nullptr : *child;
    }
    std::array<Value, slot_count> values{};
    for (const Rule& rule : rules) {
        std::fill_n(&values[rule.first_slot], 1U << (depth + stride - rule.length), rule.value);
    }
    std::uint64_t ends = 1;
    for (unsigned slot = slot_count - 1; slot != 0; --slot) {
        ends = ends << 1 | (values[slot] != values[slot - 1] || children[slot] != children[slot - 1]);
    }

    const unsigned word = std::min<unsigned>(depth / 8, sizeof(Key) - sizeof(Be32));
    const Node head{.prefix = swapped(prefix),
                    .mask = swapped(leading_ones<Key>(depth)),
                    .run_ends = ends,
                    .word = static_cast<std::uint8_t>(word),
                    .turn = static_cast<std::uint8_t>((depth - 8 * word + stride) % 32),
                    .depth = static_cast<std::uint8_t>(depth),
                    .rule_count = static_cast<std::uint8_t>(rules.size())};
    Node* const node = new (table_memory().allocate(head.size(), node_alignment)) Node{head};
    for (std::uint64_t left = ends; left != 0; left &= left - 1) {
        const unsigned slot = std::countr_zero(left);
        new (&node->run_at(slot)) Run{values[slot], children[slot]};
    }
    std::uninitialized_copy(rules.begin(), rules.end(), node->rules());
    nodes_.add();
    return node;
}

template <class Key>
PrefixTrie<Key>::~PrefixTrie() {
    destroy(root_.load(std::memory_order_relaxed));
    if (Index* const index = index_.load(std::memory_order_relaxed)) {
        huge_pages().deallocate(index, sizeof *index);
    }
}

template <class Key>
void PrefixTrie<Key>::set(Key prefix, unsigned length, Value value) {
    prefix &= leading_ones<Key>(length);
    update(root_, prefix, length, value);
    if (Index* const index = index_.load(std::memory_order_relaxed)) {
        fill(*index, prefix >> (8 * sizeof(Key) - index_bits), 1U << (index_bits - std::min(length, index_bits)));
    } else if (nodes_.size() >= least_indexed_nodes) {
        auto* const made = new (huge_pages().allocate(sizeof(Index))) Index{};
        fill(*made, 0, made->size());
        index_.store(made, std::memory_order_release);
    }
    // Not before the index has let go of them.
    for (Garbage& node : replaced_) {
        collector_.retire(std::move(node));
    }
    replaced_.clear();
}

// One prefix changes either the value or the child of an entry, so readers need not see both at once.
template <class Key>
void PrefixTrie<Key>::fill(Index& index, std::uint32_t first, std::uint32_t count) const {
    const Key indexed = swapped(leading_ones<Key>(index_bits));
    for (std::uint32_t entry = first; entry < first + count; ++entry) {
        const Key address = swapped(static_cast<Key>(Key{entry} << (8 * sizeof(Key) - index_bits)));
        Value best = nullptr;
        Node* node = root_.load(std::memory_order_relaxed);
        while (node != nullptr && node->depth < index_bits && node->covers(&address)) {
            const Run& run = node->run_for(&address);
            best = run.value != nullptr ? run.value.load() : best;
            node = run.child;
        }
        const bool leads_there = node != nullptr && node->depth >= index_bits && (node->prefix & indexed) == address;
        store_if_new(index[entry].value, best);
        store_if_new(index[entry].child, leads_there ? node : nullptr);
    }
}

template <class Key>
void PrefixTrie<Key>::update(Link& link, Key prefix, unsigned length, Value value) {
    Node* const node = link.load(std::memory_order_relaxed);
    const Key address = swapped(prefix);
    if (node == nullptr || node->depth > Rule::home(length) || !node->covers(&address)) {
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
    replaced_.emplace_back(link.exchange(build(draft), std::memory_order_release), free_node);
    nodes_.remove();
}

/// A tree that holds `subtree` and a prefix that does not belong inside it.
template <class Key>
typename PrefixTrie<Key>::Node* PrefixTrie<Key>::graft(Node* subtree, Key prefix, unsigned length, Value value) {
    const unsigned home = Rule::home(length);
    const Key other = subtree == nullptr ? prefix : swapped(subtree->prefix);
    const unsigned fork = subtree == nullptr ? home : shared_bits(other, prefix) / stride * stride;
    Draft draft{prefix, std::min(home, fork)};
    if (subtree != nullptr) {
        draft.children[slot_of(other, draft.depth)] = subtree;
    }
    if (draft.depth == home) {
        draft.set_rule(prefix, length, value);
    } else {
        draft.children[slot_of(prefix, draft.depth)] = graft(nullptr, prefix, length, value);
    }
    return build(draft);
}

template <class Key>
void PrefixTrie<Key>::destroy(Node* subtree) {
    if (subtree != nullptr) {
        for (const Run& run : std::span{subtree->runs(), static_cast<std::size_t>(std::popcount(subtree->run_ends))}) {
            destroy(run.child.load(std::memory_order_relaxed));
        }
        free_node(subtree);
    }
}

template class PrefixTrie<std::uint32_t>;
template class PrefixTrie<Uint128>;

}  // namespace isthmus
