// Writes JSON as it goes, so that a million routes need no second tree in memory.
#pragma once

#include <iosfwd>

#include "control/config/config.hpp"

namespace isthmus::config {

class Printer {
public:
    Printer(std::ostream& out, const Config& config) : out_{out}, config_{config} {}

    /// For turning positions back into names.
    const Config& config() const { return config_; }

    /// Names the next value of a map. A key that gets no value is left out.
    void key(std::string_view name) { key_ = name; }

    void put(std::string_view text);
    void put(std::uint64_t number) { put_literal(std::to_string(number)); }
    void put_boolean(bool value) { put_literal(value ? "true" : "false"); }

    template <class T>
        requires(!std::is_arithmetic_v<T>) && requires(T value) { to_string(value); }
    void put(const T& value) {
        put(to_string(value));
    }

    template <class T>
    void put(const std::optional<T>& value) {
        if (value) {
            put(*value);
        }
    }

    void map(const auto& put_entries) {
        open('{');
        put_entries();
        close('}');
    }

    void list(const auto& items, const auto& put_item) {
        open('[');
        for (const auto& item : items) {
            put_item(item);
        }
        close(']');
    }

    void list(const auto& items) {
        list(items, [this](const auto& item) { this->put(item); });
    }

    /// A map of things that have a `name`.
    void by_name(const auto& items, const auto& print_item) {
        map([&] {
            for (const auto& item : items) {
                key(item.name);
                print_item(item);
            }
        });
    }

    template <class T>
    void put(const std::map<IpAddress, T>& neighbors) {
        map([&] {
            for (const auto& [address, link_address] : neighbors) {
                key(to_string(address));
                put(link_address);
            }
        });
    }

private:
    void put_literal(std::string_view literal);
    void open(char bracket);
    void close(char bracket);
    void new_line();

    std::ostream& out_;
    const Config& config_;
    std::string key_;
    std::size_t depth_ = 0;
    bool is_first_ = true;  // in the innermost list or map
};

}  // namespace isthmus::config
