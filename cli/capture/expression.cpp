#include "cli/capture/expression.hpp"

#include <pcap/pcap.h>

#include <memory>

#include "lib/base/format.hpp"

namespace isthmus::capture {

Result<Filter> compile(const std::string& expression, DataLink link_type) {
    if (expression.empty()) {
        return Filter{};
    }
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> compiler{pcap_open_dead(static_cast<int>(link_type), longest_snap),
                                                              pcap_close};
    bpf_program compiled{};
    if (pcap_compile(compiler.get(), &compiled, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
        return fail("{}; {}", pcap_geterr(compiler.get()),
                    link_type == DataLink::infiniband ? "on an ib-lab port only link[N] and len can be tested"
                                                      : "`man pcap-filter` gives the syntax");
    }
    std::vector<Filter::Instruction> program;
    for (const bpf_insn& step : std::span{compiled.bf_insns, compiled.bf_len}) {
        program.push_back({step.code, step.jt, step.jf, step.k});
    }
    pcap_freecode(&compiled);
    return Filter::validate(std::move(program));
}

}  // namespace isthmus::capture
