#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

std::string typed_port(std::string_view keys, std::string_view type = "roce") {
    return fmt::format("version: 1\nports: {{p: {{type: {}, device: dev0, {}}}}}\n", type, keys);
}

TEST(RpingServerKey, IsOffUnlessItIsTrueOrAPortNumber) {
    EXPECT_EQ(good(typed_port("mtu: 1500")).ports[0].rping_server, std::nullopt);
    EXPECT_EQ(good(typed_port("rping-server: false")).ports[0].rping_server, std::nullopt);
    EXPECT_EQ(good(typed_port("rping-server: off", "ethernet")).ports[0].rping_server, std::nullopt);
    EXPECT_EQ(good(typed_port("rping-server: true")).ports[0].rping_server, 7174);
    EXPECT_EQ(good(typed_port("rping-server: 1")).ports[0].rping_server, 1);
    EXPECT_EQ(good(typed_port("rping-server: 65535")).ports[0].rping_server, 65535);
}

TEST(RpingServerKey, RefusesOtherValuesAndOtherPorts) {
    expect_errors({
        {typed_port("rping-server: ^0"), "1 to 65535"},
        {typed_port("rping-server: ^65536"), "1 to 65535"},
        {typed_port("rping-server: ^maybe"), "true, false or a port number"},
        {typed_port("rping-server: ^[7174]"), "true, false or a port number"},
        {typed_port("^rping-server: true", "ethernet"), "only a roce port"},
        {typed_port("^rping-server: 7174", "ib-lab"), "only a roce port"},
        {typed_port("^rping-server: true", "verbs"), "run rdma-core's `rping -s`"},
    });
}

}  // namespace
}  // namespace isthmus::config
