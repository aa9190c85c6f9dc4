// Longest-prefix match for one writer and any number of readers that never wait.
//
// A node decides six bits. Neighbouring slots that hold the same are stored as one run, found by counting bits, and
// levels with nothing to decide are skipped. So memory grows with the prefixes, and an empty table costs nothing. A
// large one also has a flat index in place of its top three levels.
//
// A published node changes only by one child pointer being replaced; any other change builds a new node. Each such
// store is a release, and readers acquire, so they see a node whole. Old nodes go to the collector.
#pragma once

#include <atomic>
#include <vector>

#include "lib/base/bits.hpp"
#include "lib/base/garbage.hpp"
#include "lib/base/population.hpp"

namespace isthmus {

/// `Key` is std::uint32_t or Uint128. The values are the caller's, and must outlive the readers that find them.
template <class Key>
class PrefixTrie {
    struct Node;

public:
    using Value = const void*;

    explicit PrefixTrie(Collector& collector) : collector_(collector) {}
    PrefixTrie(const PrefixTrie&) = delete;
    PrefixTrie& operator=(const PrefixTrie&) = delete;
    ~PrefixTrie();

    /// Adds or replaces a prefix; a null value removes it. Bits beyond `length` are ignored.
    void set(Key prefix, unsigned length, Value value);

    /// Looks up the addresses of one burst. Each walk begins at the node where the last one ended, if that covers its
    /// address, as it does for the hosts of one subnet.
    class Finger {
    public:
        explicit Finger(const PrefixTrie& trie) : root_(trie.root_.load(std::memory_order_acquire)), last_(&no_node) {}

        /// The value of the longest prefix that covers an address, or null. The address is as it stands in a packet.
        Value find(const void* address) {
            const auto key = load<Key>(address);  // or each step's barrier would have it read again
            if (!last_->covers(&key)) {
                if (root_ == nullptr || !root_->covers(&key)) {
                    return nullptr;
                }
                last_ = root_;
                above_ = nullptr;
            }
            while (true) {
                const Run& run = last_->run_for(&key);
                const Value value = run.value.load(std::memory_order_relaxed);
                const Value best = value != nullptr ? value : above_;
                const Node* const child = run.child.load(std::memory_order_acquire);
                if (child == nullptr || !child->covers(&key)) {
                    return best;
                }
                last_ = child;
                above_ = best;
            }
        }

    private:
        const Node* root_;
        const Node* last_;
        Value above_ = nullptr;  // the best on the way to it
    };

    bool is_large() const { return nodes_.is_large(); }

    /// For up to `most` addresses, and faster than a Finger if the trie is_large(): all go down a level together, so
    /// their cache misses overlap. `address_of(item)` gives an address, and `item.*result` is set to its value.
    template <std::size_t most, auto result, class Item>
    void find_together(std::span<Item> items, auto address_of) const {
        struct Walk {
            Item* item;
            const Node* node;
            const Run* run;
        };
        std::array<Walk, most> space;
        const Run top{nullptr, root_.load(std::memory_order_acquire)};
        const Index* const index = index_.load(std::memory_order_acquire);
        for (std::size_t i = 0; i < items.size(); ++i) {
            const std::uint32_t first_bits = load<Be32>(address_of(items[i])).value();
            space[i] = {&items[i], nullptr, index != nullptr ? &(*index)[first_bits >> (32 - index_bits)] : &top};
            __builtin_prefetch(space[i].run);
            items[i].*result = nullptr;
        }
        // Without branches, which would be mispredicted after waiting for memory.
        for (std::span walks{space.data(), items.size()}; !walks.empty();) {
            Walk* next = walks.data();
            for (const Walk& walk : walks) {
                auto& best = walk.item->*result;
                const Value value = walk.run->value.load(std::memory_order_acquire);
                best = select(value != nullptr, static_cast<std::remove_reference_t<decltype(best)>>(value), best);
                const Node* const child = walk.run->child.load(std::memory_order_acquire);
                prefetch_node(select<void>(child != nullptr, child, next));
                next->item = walk.item;
                next->node = child;
                next += child != nullptr ? 1 : 0;
            }
            walks = {walks.data(), next};
            for (Walk& walk : walks) {
                const void* const address = address_of(*walk.item);
                walk.run = select(walk.node->covers(address), &walk.node->run_for(address), &nowhere);
                __builtin_prefetch(walk.run);
            }
        }
    }

private:
    static constexpr unsigned stride = 6;
    static constexpr unsigned slot_count = 1U << stride;

    struct Rule;
    struct Draft;
    using Link = std::atomic<Node*>;

    struct Run {
        std::atomic<Value> value;  // it changes only in the index
        Link child;                // a run with a child is one slot long
    };

    static constexpr Run nowhere{};

    /// Followed in memory by its runs, the last slot's first, and then by its rules, which only the writer reads.
    struct Node {
        Key prefix;  // this and the mask are in network order
        Key mask;
        std::uint64_t run_ends;  // bit n is slot n
        std::uint8_t word;       // the offset of four bytes of an address that hold its slot
        std::uint8_t turn;       // how far to rotate them, to have it in the low bits
        std::uint8_t depth;
        std::uint8_t rule_count;

        bool covers(const void* address) const { return (load<Key>(address) & mask) == prefix; }
        Run* runs() const { return reinterpret_cast<Run*>(const_cast<Node*>(this) + 1); }
        Run& run_at(unsigned slot) const {
            return (runs() - 1)[static_cast<unsigned>(std::popcount(run_ends >> slot))];
        }
        // The last level has bits to spare, and all the slots that differ only in those hold the same.
        const Run& run_for(const void* address) const {
            const Be32 bits = load<Be32>(static_cast<const std::uint8_t*>(address) + (sizeof(Key) > 4 ? word : 0));
            return run_at(std::rotl(bits.value(), turn) % slot_count);
        }
        std::size_t size() const;
        Rule* rules() const { return reinterpret_cast<Rule*>(runs() + std::popcount(run_ends)); }
    };

    static constexpr Node no_node{.prefix = 1, .mask = 0};  // it covers nothing

    /// For each value of an address's first bits, the best value and the node that the levels above lead to.
    static constexpr unsigned index_bits = 3 * stride;
    using Index = std::array<Run, 1U << index_bits>;

    /// With its first runs, which are all that a node at the bottom of a large table has.
    static void prefetch_node(const void* node) {
        for (std::size_t line = 0; line < 3; ++line) {
            __builtin_prefetch(static_cast<const char*>(node) + 64 * line);
        }
    }

    template <class T>
    static const T* select(bool condition, const T* if_true, const T* if_false) {
        return __builtin_expect_with_probability(condition, true, 0.5) ? if_true : if_false;
    }

    static unsigned slot_of(Key key, unsigned depth) {
        return static_cast<unsigned>(static_cast<Key>(key << depth) >> (8 * sizeof(Key) - stride));
    }

    void update(Link& link, Key prefix, unsigned length, Value value);
    void replace(Link& link, const Draft& draft);
    void fill(Index& index, std::uint32_t first, std::uint32_t count) const;
    Node* build(const Draft& draft);
    Node* graft(Node* subtree, Key prefix, unsigned length, Value value);
    static void free_node(const void* node);
    static void destroy(Node* subtree);

    Collector& collector_;
    Link root_{nullptr};
    std::atomic<Index*> index_{nullptr};  // once it has enough nodes to be worth it
    Population nodes_;
    std::vector<Garbage> replaced_;  // by the change under way
};

}  // namespace isthmus
