// The ids of interfaces and VRFs, which rest after their removal: docs/limits.md.
#include "tests/limits/site.hpp"

namespace isthmus::simulation::reload_test {
namespace {

constexpr std::string_view ports_alone = R"(
version: 1
ports:
  lan: {type: ethernet, device: net_null0, mac: "02:00:00:00:00:01"}
)";

class IdLimits : public testing::Test {
protected:
    /// Replaces all of a kind by so many new ones.
    using Replace = std::function<std::vector<std::string>(unsigned count)>;

    /// No time passes during a reload, so all that it removes begin to rest at once.
    void expect_ids(unsigned free, unsigned most_in_a_file, const Replace& replace) {
        const Instant start = site.time.now();
        while (free != 0) {
            const unsigned count = std::min(free, most_in_a_file);
            ASSERT_EQ(replace(count), std::vector<std::string>{});
            free -= count;
        }
        const std::vector<std::string> refusal{
            "too many interfaces or VRFs have been replaced lately; try again in a minute"};
        EXPECT_EQ(replace(1), refusal);
        site.run_until(start + 30s - 1ns);
        EXPECT_EQ(replace(1), refusal);
        site.run_until(start + 30s);
        EXPECT_EQ(replace(1), std::vector<std::string>{});
    }

    Site site{std::string{ports_alone}, 16384};
    unsigned names = 0;
};

TEST_F(IdLimits, Interfaces) {
    expect_ids(16384, 256, [&](unsigned count) {
        std::string file = fmt::format("{}interfaces:\n", ports_alone);
        for (unsigned vlan = 1; vlan <= count; ++vlan) {
            file += fmt::format("  i{}: {{port: lan, vlan: {}, link-local: false}}\n", ++names, vlan);
        }
        return site.machine.reload(file);
    });
}

TEST_F(IdLimits, Vrfs) {
    // The default VRF has one.
    expect_ids(16384 - 1, 1023, [&](unsigned count) {
        std::string file = fmt::format("{}vrfs:\n", ports_alone);
        for (; count != 0; --count) {
            file += fmt::format("  v{}: {{}}\n", ++names);
        }
        return site.machine.reload(file);
    });
}

}  // namespace
}  // namespace isthmus::simulation::reload_test
