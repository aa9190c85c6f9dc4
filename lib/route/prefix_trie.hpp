// Longest-prefix match for one writer and any number of readers that never wait.
//
// A node decides six bits. Neighbouring slots that hold the same are stored as one run, found by counting bits, and
// levels with nothing to decide are skipped. So memory grows with the prefixes, and an empty table costs nothing.
//
// A published node changes only by one child pointer being replaced; any other change builds a new node. Each such
// store is a release, and readers acquire, so they see a node whole. Old nodes go to the collector.
#pragma once

#include <atomic>

#include "lib/base/bits.hpp"
#include "lib/base/garbage.hpp"

namespace isthmus {

/// `Key` is std::uint32_t or Uint128. The values are the caller's, and must outlive the readers that find them.
template <class Key>
class PrefixTrie {
public:
    using Value = const void*;

    explicit PrefixTrie(Collector& collector) : collector_(collector) {}
    PrefixTrie(const PrefixTrie&) = delete;
    PrefixTrie& operator=(const PrefixTrie&) = delete;
    ~PrefixTrie();

    /// Adds or replaces a prefix; a null value removes it. Bits beyond `length` are ignored.
    void set(Key prefix, unsigned length, Value value);

    /// The value of the longest prefix that covers `key`, or null.
    Value find(Key key) const {
        Value best = nullptr;
        const Node* node = root_.load(std::memory_order_acquire);
        while (node != nullptr && node->covers(key)) {
            const Run& run = node->run_at(slot_of(key, node->depth));
            best = run.value != nullptr ? run.value : best;
            node = run.child.load(std::memory_order_acquire);
        }
        return best;
    }

private:
    static constexpr unsigned stride = 6;
    static constexpr unsigned slot_count = 1U << stride;

    struct Node;
    struct Rule;
    struct Draft;
    using Link = std::atomic<Node*>;

    struct Run {
        Value value;
        Link child;  // a run with a child is one slot long
    };

    /// Followed in memory by its runs, and then by its rules, which only the writer reads.
    struct Node {
        Key prefix;
        Key mask;
        std::uint64_t run_starts;  // the top bit is slot 0
        std::uint8_t depth;
        std::uint8_t rule_count;

        bool covers(Key key) const { return (key & mask) == prefix; }
        Run* runs() const { return reinterpret_cast<Run*>(const_cast<Node*>(this) + 1); }
        Run& run_at(unsigned slot) const { return runs()[std::popcount(run_starts >> (slot_count - 1 - slot)) - 1]; }
        Rule* rules() const { return reinterpret_cast<Rule*>(runs() + std::popcount(run_starts)); }
    };

    static unsigned slot_of(Key key, unsigned depth) {
        return static_cast<unsigned>(static_cast<Key>(key << depth) >> (8 * sizeof(Key) - stride));
    }

    void update(Link& link, Key prefix, unsigned length, Value value);
    void replace(Link& link, const Draft& draft);
    static Node* graft(Node* subtree, Key prefix, unsigned length, Value value);
    static void destroy(Node* subtree);

    Collector& collector_;
    Link root_{nullptr};
};

}  // namespace isthmus
