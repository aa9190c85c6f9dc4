#pragma once

#include <filesystem>

namespace isthmus::test {

/// The file need not exist.
inline std::filesystem::path public_capture(const std::string& name) {
    const char* const folder = std::getenv("ISTHMUS_CAPTURES");
    const char* const source = std::getenv("ISTHMUS_SOURCE_DIR");
    const auto beside = std::filesystem::path{source != nullptr ? source : "."} / "../shared/captures";
    return (folder != nullptr ? folder : beside) / name;
}

}  // namespace isthmus::test
