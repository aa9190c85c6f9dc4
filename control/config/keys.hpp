// The keys of one section of the file, as a table. A row is all there is to a key: it makes the key known, offers it
// for "did you mean", reads it and prints it.
#pragma once

#include "control/config/printer.hpp"
#include "control/config/value.hpp"

namespace isthmus::config {

/// Keys that people try and that cannot work, with the reason.
struct Refusal {
    std::vector<std::string_view> prefixes;
    std::string_view reason;
};

/// What the file gives for the keys of one section.
class Section {
public:
    /// Reports unknown keys. A misspelt one stands in for the key it resembles, so that it costs only one error.
    Section(const Value& map, std::span<const std::string_view> names, std::span<const Refusal> refusals);

    /// Null if the key is absent.
    const Value* find(std::string_view name) const;
    /// Reports the key at `place` if it is absent.
    void require(const Value& place, std::string_view name, std::string_view remedy) const;
    /// Whether these keys were read without error, or are absent.
    bool is_sound(std::initializer_list<std::string_view> names) const;

private:
    template <class Draft, class Model>
    friend class Keys;

    struct Slot {
        std::optional<Value> value;
        bool is_faulty = false;
    };

    std::size_t index_of(std::string_view name) const;
    void place_unknown(const Value& entry, std::span<const Refusal> refusals);

    std::span<const std::string_view> names_;
    std::vector<Slot> slots_;
    bool is_map_;
};

/// `Draft` is the section while it is read, `Model` the part of Config that it becomes.
template <class Draft, class Model>
struct Key {
    std::string_view name;
    void (*read)(const Value&, Draft&);
    void (*print)(Printer&, const Model&);  // may put nothing, which leaves the key out
};

template <class Draft, class Model>
class Keys {
public:
    explicit Keys(std::vector<Key<Draft, Model>> keys, std::vector<Refusal> refusals = {})
        : keys_{std::move(keys)}, refusals_{std::move(refusals)} {
        for (const auto& key : keys_) {
            names_.push_back(key.name);
        }
    }

    /// Reads in the order of the table, whatever the file's, so a row can rely on the rows above it.
    Section read(const Value& map, Draft& draft) const {
        Section section{map, names_, refusals_};
        for (std::size_t i = 0; i < keys_.size(); ++i) {
            if (auto& [value, is_faulty] = section.slots_[i]; value) {
                const std::size_t errors_before = map.report().error_count();
                keys_[i].read(*value, draft);
                is_faulty = map.report().error_count() != errors_before;
            }
        }
        return section;
    }

    void print(Printer& out, const Model& model) const {
        out.map([&] {
            for (const auto& key : keys_) {
                out.key(key.name);
                key.print(out, model);
            }
        });
    }

private:
    std::vector<Key<Draft, Model>> keys_;
    std::vector<Refusal> refusals_;
    std::vector<std::string_view> names_;
};

/// Leaves the default in place when the value could not be read.
template <class Field, class T>
void assign(Field& field, const std::optional<T>& value) {
    if (value) {
        field = static_cast<Field>(*value);
    }
}

}  // namespace isthmus::config
