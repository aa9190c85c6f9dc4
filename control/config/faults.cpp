// A software port's `faults`.
#include <charconv>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

template <double rc::Faults::* Share>
Key<rc::Faults, rc::Faults> share_key(std::string_view name) {
    const auto read = [](const Value& value, rc::Faults& faults) {
        const std::string_view text = value.text();
        double percent = -1;
        const char* const end = std::from_chars(text.begin(), text.end(), percent).ptr;
        const std::string_view unit{end, text.end()};
        if ((unit == "%" || unit == " %" || (unit.empty() && percent == 0)) && percent >= 0 && percent <= 100) {
            faults.*Share = percent / 100;
        } else {
            value.expected("a share of the packets from 0% to 100%, such as 1% or 0.01%");
        }
    };
    return {name, read,
            [](Printer& out, const rc::Faults& faults) { out.put(fmt::format("{:.12g}%", faults.*Share * 100)); }};
}

void read_first_psn(const Value& value, rc::Faults& faults) {
    if (const auto number = read_number(value, 0, 0xffffff)) {
        faults.first_psn = Psn{*number};
    }
}

void print_first_psn(Printer& out, const rc::Faults& faults) {
    if (faults.first_psn) {
        out.put(faults.first_psn->value);
    }
}

const Keys<rc::Faults, rc::Faults> fault_keys{{
    share_key<&rc::Faults::loss>("loss"),
    share_key<&rc::Faults::ack_loss>("ack-loss"),
    share_key<&rc::Faults::duplicate>("duplicate"),
    share_key<&rc::Faults::reorder>("reorder"),
    share_key<&rc::Faults::congestion>("congestion"),
    {"first-psn", read_first_psn, print_first_psn},
}};

}  // namespace

void read_faults(const Value& value, PortDraft& draft) {
    if (draft.type == PortType::ethernet || draft.type == PortType::verbs) {
        value.key().error("'faults' is for the software transport of a roce or ib-lab port; remove it");
        return;
    }
    fault_keys.read(value, draft.port.faults);
    if (draft.port.faults.any()) {
        value.key().warning("port {} will damage its own reliable connections; 'faults' is for testing",
                            quote(draft.port.name));
    }
}

void print_faults(Printer& out, const Port& port) {
    if (port.faults.any() || port.faults.first_psn) {
        fault_keys.print(out, port.faults);
    }
}

}  // namespace isthmus::config
