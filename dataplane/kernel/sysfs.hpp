// Reads /sys and /proc. What is absent or unreadable counts as empty, as devices come and go meanwhile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/ib/adapter_name.hpp"

namespace isthmus::kernel {

std::string read_line(const std::filesystem::path& file);
/// Decimal, or hexadecimal after "0x". Nothing for -1, which is how the kernel says "none".
std::optional<unsigned> read_number(const std::filesystem::path& file);
/// A list of CPUs or nodes, such as "0-3,8".
std::vector<unsigned> read_list(const std::filesystem::path& file);
/// The last part of what a symbolic link points to.
std::string read_link(const std::filesystem::path& link);
/// Sorted.
std::vector<std::string> names_in(const std::filesystem::path& folder);
/// The ports of each RDMA device in a folder such as /sys/class/infiniband.
std::vector<AdapterName> rdma_ports_in(const std::filesystem::path& folder);

}  // namespace isthmus::kernel
