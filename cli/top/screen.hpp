// The terminal on standard output, taken over whole, and given back as it was.
#pragma once

#include <termios.h>

#include <csignal>

#include "cli/top/frame.hpp"

namespace isthmus::top {

/// There is at most one. Its signals are blocked, so that they cut short no request: wait with them let in.
class Screen {
public:
    /// Whether standard output is a terminal that can be drawn on.
    static bool is_available();

    Screen();
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    static Size size();
    static void show(const std::vector<Line>& lines);

    /// The descriptor to wait on for keys, or -1.
    int keyboard() const { return usual_mode_ ? 0 : -1; }
    /// After each wait: takes the keys, and carries out a Ctrl-Z. False if the user wants to quit.
    bool attend();

private:
    void enter();
    void leave() const;

    std::optional<termios> usual_mode_;  // absent if standard input is no terminal
    sigset_t usual_mask_{};
};

}  // namespace isthmus::top
