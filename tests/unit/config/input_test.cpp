// The forms a file comes in, and the limits on its size.
#include <filesystem>

#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string repeated(std::string_view text, std::size_t count) {
    std::string result;
    for (std::size_t i = 0; i < count; ++i) {
        result += text;
    }
    return result;
}

std::string numbered(std::size_t count, const auto& line) {
    std::string result;
    for (std::size_t i = 0; i < count; ++i) {
        result += line(i);
    }
    return result;
}

std::string utf16(std::u16string_view text, bool is_big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += static_cast<char>(is_big_endian ? unit >> 8 : unit);
        bytes += static_cast<char>(is_big_endian ? unit : unit >> 8);
    }
    return bytes;
}

void expect_refusal(const Loaded& loaded, const std::string& cause) {
    EXPECT_THAT(lines(loaded.errors), ElementsAre(HasSubstr(cause)));
}

TEST(Input, EveryEncodingGivesTheSameConfiguration) {
    const std::u16string_view marked = u"\ufeffversion: 1\r\neal: [caf\u00e9]\r\n";
    for (const std::string& text : {
             std::string{"\ufeffversion: 1\neal: [caf\u00e9]"},
             std::string{"version: 1\r\neal:\r\n- caf\u00e9\r\n"},
             std::string{"version: 1\real: caf\u00e9\r"},
             std::string{"# Latin-1: \xe9\n%YAML 1.2\n---\nversion: 1\neal: caf\u00e9\n...\n"},
             std::string{"# JSON\n{\n\t\"version\":1,\n\t\"eal\": [\n\t\t\"caf\\u00e9\"\n\t]\n}\n"},
             utf16(marked, false),
             utf16(marked, true),
             utf16(marked.substr(1), false),
             utf16(marked.substr(1), true),
         }) {
        EXPECT_THAT(good(text).eal, ElementsAre("caf\u00e9"));
    }
}

TEST(Input, SpellingsAreEquivalent) {
    const auto ib = [](std::string_view keys) {
        return with_ports(fmt::format("interfaces: {{ib0: {{port: fabric, {}}}}}", keys));
    };
    const auto top = [](std::string_view rest) { return fmt::format("version: 1\n{}", rest); };
    const auto port = [&](std::string_view keys) { return top(fmt::format("ports: {{p: {{device: d, {}}}}}", keys)); };
    const std::vector<std::vector<std::string>> groups{
        {ib("pkey: 0xfffe"), ib("pkey: 0XFFFE"), ib("pkey: 65534"), ib("pkey: '0xFffE'")},
        {ib(""), ib("gid: main"), ib("gid: [main]"), ib("mode: DATAGRAM"), ib("link-local: Yes"),
         ib("link-local: [IPv6]"), ib("peers: null, neighbors: ~, addresses: []")},
        {ib("link-local: []"), ib("link-local: off"), ib("link-local: False")},
        {ib("link-local: fe80::1"), ib("addresses: FE80::1/64")},
        {port("type: roce, mac: 02:00:00:00:10:11"), port("type: RoCE, mac: 02-00-00-00-10-11")},
        {port("type: roce, gids: {default: {roce: 2}}"), port("type: roce, gids: {default: {roce: V2}}")},
        {port("type: roce"), port("type: roce, gids: {default: ~}"), port("<<: [{type: roce}, {type: ethernet}]"),
         port("<<: {type: ethernet}, type: roce")},
        {top("hugepages: NO"), top("hugepages: false")},
        {top(""), top("hugepages: Auto\nports:\nroutes:\nvrfs: {default: {}}")},
        {top("neighbor-cache: {stale-time: 90}"), top("neighbor-cache: {stale-time: 1.5m}"),
         top("neighbor-cache: {stale-time: 90000 ms}")},
    };
    for (const auto& group : groups) {
        for (const std::string& text : group) {
            EXPECT_EQ(printed(good(text)), printed(good(group.front()))) << text;
        }
    }
}

TEST(Input, ColonsNeedNoQuotesBetweenBrackets) {
    EXPECT_THAT(good("version: 1\neal: [::/0,::1, 2001:db8::, '[::]', 'a:,b', \"c ::\", fe80::]").eal,
                ElementsAre("::/0", "::1", "2001:db8::", "[::]", "a:,b", "c ::", "fe80::"));
    const auto named = [](const char* name) { return testing::Field(&Vrf::name, name); };
    EXPECT_THAT(good("version: 1\nvrfs: {red:, blue:}").vrfs,
                ElementsAre(named("default"), named("red"), named("blue")));
}

TEST(Input, AKeyKeepsTheColonsOfItsAddress) {
    const Config config = good(
        "version: 1\nports: {lan: {type: ethernet, device: net_null0}}\ninterfaces:\n  eth0:\n    port: lan\n"
        "    addresses: [2001:db8::1/64]\n    neighbors:\n      2001:db8:0:0:1::: 02:00:00:00:00:05\n");
    EXPECT_EQ(config.interfaces.at(0).neighbors.size(), 1U);
}

TEST(Input, ADotInAnAnchorIsNamed) {
    const Loaded loaded = load_text("version: 1\nname: &gw.name a\n", "gateway.yaml");
    ASSERT_EQ(loaded.errors.size(), 1U);
    EXPECT_THAT(loaded.errors.front().message, testing::HasSubstr("an anchor's name"));
}

TEST(Input, TabsThatIndentNothingAreHarmless) {
    EXPECT_THAT(good("version:\t1\t\n\t\n\t# a comment\neal:\n-\ta\t# another\n \t\n- b\n\t").eal,
                ElementsAre("a", "b"));
    EXPECT_THAT(good("version: 1\neal: [\n\ta,\n\tb\n\t]").eal, ElementsAre("a", "b"));
    EXPECT_EQ(good("\t{\"version\": 1, \"name\": \"a\"}").name, "a");
}

TEST(Input, ACommentMayHoldAnyBytes) {
    for (const std::string_view odd : {"\x7f", "\x80", "\xc0\x80", "\xe2\x82", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                       "\xff", "\u0085", "\u2028", "\uffff"}) {
        EXPECT_EQ(good(fmt::format("version: 1 # {0}name: no\nname: a # {0}", odd)).name, "a");
    }
}

TEST(Input, CharactersOfEverySizeSurviveInALongText) {
    const std::string text = repeated("a\u00e9\u20ac\U0001f600 ::", 5000) + "z";
    EXPECT_THAT(good(fmt::format("version: 1\neal: '{}'", text)).eal, ElementsAre(text));
}

TEST(Input, InvalidUtf8IsPrintedAsValidJson) {
    EXPECT_THAT(printed(good("version: 1\neal: a\xe9z")), HasSubstr("\"a\ufffdz\""));
}

TEST(Input, WhatIsNoConfigurationFileIsRefused) {
    expect_refusal(load_file("/nonexistent/isthmus.yaml"), "No such file");
    expect_refusal(load_file("/"), "Is a directory");
    expect_refusal(load_file("/proc/self/auxv"), "not a text file");
    expect_refusal(load_file("/dev/zero"), "64 MiB");
    expect_refusal(load_text(utf16(u"version: 1", false) + "x", "odd.yaml"), "UTF-16LE");
}

TEST(Limits, AliasBombsAreRefused) {
    const std::string levels =
        numbered(40, [](std::size_t i) { return fmt::format("a{1}: &a{1} [*a{0}, *a{0}, *a{0}]\n", i, i + 1); });
    expect_refusal(load_text("a0: &a0 []\n" + levels, "bomb.yaml"), "aliases expand");
    expect_refusal(
        load_text(fmt::format("eal: [&a {}{}]", repeated("x", 100'000), repeated(", *a", 1000)), "wide.yaml"),
        "aliases expand");
}

TEST(Limits, DeepNestingIsRefused) {
    for (const std::string_view opener : {"[", "{a: ", "- ", "? "}) {
        expect_refusal(load_text(repeated(opener, 4'000'000), "deep.yaml"), "nested more than 32 deep");
    }
}

TEST(Limits, ALongBracketMayStandAnywhere) {
    const std::string list = fmt::format("[{}]", repeated("a,", 300'000));
    EXPECT_EQ(load_text("version: 1\neal:\n  " + list, "long.yaml").config.value().eal.size(), 300'000);
    EXPECT_EQ(load_text(R"({"version": 1, "eal": )" + list + "}", "long.json").config.value().eal.size(), 300'000);
    EXPECT_EQ(good(repeated("# {a, b}\n", 300'000) + "version: 1\nname: a").name, "a");
}

TEST(Limits, OneTooManyIsOneError) {
    const std::string vrfs = numbered(max_vrfs + 5, [](std::size_t i) { return fmt::format("  v{}:\n", i); });
    expect_refusal(load_text(with_ports("interfaces: {i: {port: lan, vrf: v1026}}\nvrfs:\n" + vrfs), "vrfs.yaml"),
                   "'v1023' is one VRF too many");
}

TEST(Limits, TheNeighborCacheHoldsWhatIsConfigured) {
    const std::string text =
        with_ports("interfaces:\n  i:\n    port: lan\n    addresses: 10.9.0.1/8\n    neighbors:") +
        numbered(131073, [](std::size_t i) {
            return fmt::format("      10.{}.{}.{}: 02:00:00:00:00:02\n", 1 + (i >> 16), (i >> 8) & 255, i & 255);
        });
    EXPECT_EQ(load_text(text, "grown.yaml").config.value().neighbor_cache.size, 131073 + 262144);
    expect_refusal(load_text(text + "neighbor-cache: {size: 131072}", "small.yaml"), "cannot hold the 131073");
}

TEST(Examples, LoadWithoutErrorOrWarning) {
    const char* const root = std::getenv("ISTHMUS_SOURCE_DIR");
    ASSERT_NE(root, nullptr);
    int count = 0;
    for (const auto& file : std::filesystem::directory_iterator{std::filesystem::path{root} / "configs"}) {
        if (file.path().extension() == ".yaml") {
            const Loaded loaded = load_file(file.path());
            ASSERT_THAT(lines(loaded.errors), IsEmpty()) << file;
            EXPECT_THAT(lines(loaded.warnings), IsEmpty()) << file;
            EXPECT_EQ(good(printed(*loaded.config)).name, loaded.config->name);
            ++count;
        }
    }
    EXPECT_GE(count, 3);
}

}  // namespace
}  // namespace isthmus::config
