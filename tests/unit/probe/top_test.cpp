#include <gtest/gtest.h>

#include <algorithm>

#include "cli/top/frame.hpp"

namespace isthmus::top {
namespace {

using namespace std::chrono_literals;

Traffic traffic(const std::string& name, std::uint64_t packets) {
    return {name, "up", {packets}, {100 * packets}, {2 * packets}, {200 * packets}};
}

Reading reading_at(Duration time, std::uint64_t packets) {
    return {Instant{time},
            {traffic("lan", packets)},
            {traffic("eth0", packets), traffic("ib0", packets)},
            {{"no_route", {packets}}, {"too_big"}},
            {{.name = "0", .packets = {packets}}}};
}

std::vector<std::string> first_words(const std::vector<Line>& lines) {
    std::vector<std::string> words;
    for (const Line& line : lines) {
        words.push_back(line.text.substr(0, line.text.find("  ")));
    }
    return words;
}

TEST(Rates, AreDifferencesOverTheTimeBetween) {
    Reading now = reading_at(1500ms, 110);
    add_rates(now, reading_at(1s, 100));
    for (const Traffic& each : {now.ports[0], now.interfaces[1]}) {
        EXPECT_EQ(each.rx_packets.rate, 20);
        EXPECT_EQ(each.rx_bytes.rate, 2000);
        EXPECT_EQ(each.tx_packets.rate, 40);
        EXPECT_EQ(each.tx_bytes.rate, 4000);
    }
    EXPECT_EQ(now.drops[0].packets.rate, 20);
    EXPECT_EQ(now.drops[1].packets.rate, 0);
    EXPECT_EQ(now.workers[0].packets.rate, 20);
}

TEST(Rates, FollowNamesWhileInterfacesComeAndGo) {
    Reading now = reading_at(2s, 110);
    now.interfaces = {traffic("ib0", 105), traffic("new", 5000)};
    add_rates(now, reading_at(1s, 100));
    EXPECT_EQ(now.interfaces[0].rx_packets.rate, 5);
    EXPECT_EQ(now.interfaces[1].rx_packets.rate, std::nullopt);
}

TEST(Rates, ARowThatCountsAnewHasNoneAndTheOthersKeepTheirs) {
    Reading now = reading_at(2s, 110);
    now.interfaces[0].tx_bytes.total = 0;
    add_rates(now, reading_at(1s, 100));
    EXPECT_EQ(now.interfaces[0].rx_packets.rate, std::nullopt);
    EXPECT_EQ(now.interfaces[1].rx_packets.rate, 10);
}

TEST(Rates, ARestartLeavesNoneEvenWhereACounterIsHigher) {
    Reading now = reading_at(2s, 3);
    now.interfaces[0] = traffic("eth0", 500);
    add_rates(now, reading_at(1s, 100));
    EXPECT_EQ(now.interfaces[0].rx_packets.rate, std::nullopt);
    EXPECT_EQ(now.workers[0].packets.rate, std::nullopt);
}

TEST(Frame, NumbersHaveThreeDigits) {
    const std::vector<std::pair<double, std::string>> cases{
        {0, "0"},       {0.5, "0.50"},    {9.996, "10.0"},       {99.96, "100"},
        {999.4, "999"}, {999.6, "1.00k"}, {14'880'952, "14.9M"}, {4e11, "400G"}};
    for (const auto& [number, text] : cases) {
        EXPECT_EQ(abbreviate(number), text);
    }
}

/// The later an interface, the busier it is now, and the less it has had in all.
Reading crowded(unsigned interfaces) {
    Reading reading = reading_at(1s, 1);
    reading.interfaces.clear();
    for (unsigned number = 0; number < interfaces; ++number) {
        reading.interfaces.emplace_back(traffic("v" + std::to_string(number), 1000 - number)).tx_packets.rate = number;
    }
    return reading;
}

TEST(Frame, KeepsTheOrderOfWhatFitsAndTheBusiestOfWhatDoesNot) {
    EXPECT_EQ(first_words(draw("gw", crowded(3), Size{80, 15})),
              (std::vector<std::string>{"gw", "", "PORT", "lan", "", "INTERFACE", "v0", "v1", "v2", "", "DROP REASON",
                                        "no_route", "", "WORKER", "0"}));
    EXPECT_EQ(first_words(draw("gw", crowded(40), Size{80, 15})),
              (std::vector<std::string>{"gw", "", "PORT", "lan", "", "INTERFACE (3 of 40)", "v39", "v38", "v37", "",
                                        "DROP REASON", "no_route", "", "WORKER", "0"}));
    EXPECT_EQ(draw("gw", crowded(40), std::nullopt).size(), 52);
}

TEST(Frame, FitsAnyWindow) {
    Reading reading = crowded(40);
    reading.ports[0].name = std::string(70, 'p');
    const auto is_within = [](const std::vector<Line>& lines, Size size) {
        return lines.size() <= size.rows &&
               std::ranges::all_of(lines, [&](const Line& line) { return line.text.size() <= size.columns; });
    };
    for (const std::size_t columns : {1, 20, 79, 80, 200}) {
        for (std::size_t rows = 1; rows < 60; ++rows) {
            const Size size{columns, rows};
            ASSERT_TRUE(is_within(draw("gw", reading, size), size));
            ASSERT_TRUE(is_within(draw_absence("gw", std::string(150, 'x'), size), size));
        }
    }
    EXPECT_TRUE(draw("gw", reading, Size{80, 24})[2].text.ends_with("TX BITS/S"));
}

TEST(Frame, NamesCannotDriveTheTerminal) {
    Reading reading = crowded(1);
    reading.interfaces[0].name = "\033[2J\n";
    for (const Line& line : draw("\033c", reading, std::nullopt)) {
        EXPECT_EQ(line.text.find_first_of("\033\n"), std::string::npos);
    }
}

}  // namespace
}  // namespace isthmus::top
