#include "cli/top/frame.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "lib/base/text.hpp"

namespace isthmus::top {
namespace {

constexpr std::size_t least_name_width = 24;
constexpr std::size_t figures_width = 55;
constexpr Size unlimited{SIZE_MAX, SIZE_MAX};

struct Row {
    std::string name;
    std::string figures;
    std::pair<double, double> activity;
};

struct Table {
    std::string heading;
    std::string figures;
    std::vector<Row> rows;
    std::size_t shown = 0;

    void put_busiest_first() { std::ranges::stable_sort(rows, std::greater{}, &Row::activity); }
};

template <class... Cells>
std::string columns(const Cells&... cells) {
    return fmt::format("{:>6}{:>13}{:>11}{:>14}{:>11}", cells...);
}

std::string figure(std::optional<double> value, double factor = 1) {
    return value ? abbreviate(*value * factor) : "-";
}

Table tabulate(const char* heading, const char* state, const std::vector<Traffic>& all) {
    Table table{heading, columns(state, "RX PACKETS/S", "RX BITS/S", "TX PACKETS/S", "TX BITS/S")};
    for (const Traffic& each : all) {
        table.rows.push_back(
            {each.name,
             columns(printable(each.state), figure(each.rx_packets.rate), figure(each.rx_bytes.rate, 8),
                     figure(each.tx_packets.rate), figure(each.tx_bytes.rate, 8)),
             {each.rx_packets.rate.value_or(0) + each.tx_packets.rate.value_or(0),
              each.rx_packets.total + each.tx_packets.total}});
    }
    return table;
}

Table tabulate(const std::vector<Drops>& all) {
    const auto cells = [](const auto& rate, const auto& total) { return fmt::format("{:>19}{:>25}", rate, total); };
    Table table{"DROP REASON", cells("PACKETS/S", "SINCE THE START")};
    for (const auto& [name, packets] : all) {
        if (packets.total != 0) {
            table.rows.push_back(
                {name, cells(figure(packets.rate), packets.total), {packets.rate.value_or(0), packets.total}});
        }
    }
    table.put_busiest_first();
    if (table.rows.empty()) {
        table.rows.push_back({"none"});
    }
    return table;
}

Table tabulate(const std::vector<Load>& all) {
    const auto cells = [](const auto&... each) { return fmt::format("{:>6}{:>13}{:>11}{:>14}{:>6}{:>5}", each...); };
    Table table{"WORKER", cells("CPU", "PACKETS/S", "BUSY", "CYCLES/PACKET", "BURST", "HELD")};
    for (const Load& each : all) {
        const std::string busy = each.busy_share ? fmt::format("{:.1f}%", 100 * *each.busy_share) : "-";
        table.rows.push_back({each.name,
                              cells(each.cpu, figure(each.packets.rate), busy, figure(each.cycles_per_packet),
                                    figure(each.burst_size), each.held_packets),
                              {each.busy_share.value_or(0), each.packets.rate.value_or(0)}});
    }
    return table;
}

/// A row for each in turn, so that a long table does not push out a short one.
void share_rows(std::span<Table> tables, std::size_t room) {
    for (std::size_t before = 0; before != room;) {
        before = room;
        for (Table& table : tables) {
            if (room != 0 && table.shown < table.rows.size()) {
                ++table.shown;
                --room;
            }
        }
    }
}

std::vector<Line> cut(std::vector<Line> lines, Size space) {
    lines.resize(std::min(lines.size(), space.rows));
    for (Line& line : lines) {
        line.text.resize(std::min(line.text.size(), space.columns));
    }
    return lines;
}

}  // namespace

std::string abbreviate(double number) {
    constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E"};
    std::size_t prefix = 0;
    for (; number >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) {
        number /= 1000;
    }
    const int decimals = number == 0 || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
    return fmt::format("{:.{}f}{}", number, decimals, prefixes.at(prefix));
}

std::vector<Line> draw(const std::string& title, const Reading& reading, std::optional<Size> size) {
    std::array tables{tabulate("PORT", "LINK", reading.ports), tabulate("INTERFACE", "STATE", reading.interfaces),
                      tabulate(reading.drops), tabulate(reading.workers)};
    const Size space = size.value_or(unlimited);
    const bool has_gaps = space.rows >= 1 + 3 * tables.size();
    const std::size_t fixed_rows = 1 + (has_gaps ? 2 : 1) * tables.size();
    share_rows(tables, space.rows - std::min(space.rows, fixed_rows));

    std::size_t width = least_name_width;
    for (Table& table : tables) {
        if (table.shown < table.rows.size()) {
            table.put_busiest_first();
            table.heading += fmt::format(" ({} of {})", table.shown, table.rows.size());
            table.rows.resize(table.shown);
        }
        for (Row& row : table.rows) {
            row.name = printable(row.name);
            width = std::max(width, row.name.size());
        }
    }
    width = std::min(width, std::max(space.columns, least_name_width + figures_width) - figures_width);

    std::vector<Line> lines{{printable(title)}};
    const auto add = [&](const std::string& name, const std::string& figures, bool is_heading) {
        lines.push_back({figures.empty() ? name : fmt::format("{0:<{1}.{1}}{2}", name, width, figures), is_heading});
    };
    for (const Table& table : tables) {
        lines.resize(lines.size() + (has_gaps ? 1 : 0));
        add(table.heading, table.figures, true);
        for (const Row& row : table.rows) {
            add(row.name, row.figures, false);
        }
    }
    return cut(std::move(lines), space);
}

std::vector<Line> draw_absence(const std::string& title, const std::string& cause, std::optional<Size> size) {
    const Size space = size.value_or(unlimited);
    std::vector<Line> lines{{printable(title)}, {}, {"Waiting for the gateway", true}};
    for (std::string rest = printable(cause); !rest.empty(); rest.erase(0, space.columns)) {
        lines.push_back({rest});
    }
    return cut(std::move(lines), space);
}

}  // namespace isthmus::top
