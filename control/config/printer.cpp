#include "control/config/printer.hpp"

#include <nlohmann/json.hpp>

#include <ostream>

namespace isthmus::config {

void Printer::put(std::string_view text) {
    put_literal(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void Printer::put_literal(std::string_view literal) {
    if (!is_first_) {
        out_ << ',';
    }
    if (depth_ > 0) {
        new_line();
    }
    if (!key_.empty()) {
        out_ << '"' << key_ << "\": ";  // names and addresses hold nothing to escape
        key_.clear();
    }
    out_ << literal;
    is_first_ = false;
}

void Printer::open(char bracket) {
    put_literal({&bracket, 1});
    ++depth_;
    is_first_ = true;
}

void Printer::close(char bracket) {
    key_.clear();
    --depth_;
    if (!is_first_) {
        new_line();
    }
    out_ << bracket << (depth_ == 0 ? "\n" : "");
    is_first_ = false;
}

void Printer::new_line() {
    out_ << '\n' << std::string(2 * depth_, ' ');
}

}  // namespace isthmus::config
