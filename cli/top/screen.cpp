#include "cli/top/screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace isthmus::top {
namespace {

volatile std::sig_atomic_t is_to_suspend = 0;

void put(std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
}

}  // namespace

bool Screen::is_available() {
    const char* const kind = std::getenv("TERM");
    return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view{kind} != "dumb");
}

Screen::Screen() {
    struct sigaction action{};
    action.sa_handler = [](int signal) {
        if (signal == SIGTSTP) {
            is_to_suspend = 1;
        }
    };
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGWINCH, SIGTSTP}) {
        sigaction(signal, &action, nullptr);
        sigaddset(&signals, signal);
    }
    sigprocmask(SIG_BLOCK, &signals, &usual_mask_);
    enter();
}

Screen::~Screen() {
    leave();
    sigprocmask(SIG_SETMASK, &usual_mask_, nullptr);
}

Size Screen::size() {
    winsize window{};
    const bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col != 0 && window.ws_row != 0;
    return is_known ? Size{window.ws_col, window.ws_row} : Size{80, 24};
}

// Writing over the last picture does not flicker. A line that reaches the edge would lose its end to the erasing.
void Screen::show(const std::vector<Line>& lines) {
    const Size window = size();
    std::string text = "\033[H";
    for (std::size_t row = 0; row < window.rows; ++row) {
        const Line line = row < lines.size() ? lines[row] : Line{};
        text += row == 0 ? "" : "\r\n";
        text += line.is_heading ? "\033[1m" + line.text + "\033[m" : line.text;
        text += line.text.size() < window.columns ? "\033[K" : "";
    }
    put(text);
}

bool Screen::attend() {
    if (is_to_suspend != 0) {
        is_to_suspend = 0;
        leave();
        std::raise(SIGSTOP);
        enter();
    }
    pollfd waiting{.fd = keyboard(), .events = POLLIN};
    if (poll(&waiting, 1, 0) <= 0) {
        return true;
    }
    std::array<char, 64> keys{};
    const ssize_t count = read(waiting.fd, keys.data(), keys.size());
    return count > 0 && std::string_view(keys.data(), count).find_first_of("qQ") == std::string_view::npos;
}

void Screen::enter() {
    if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
        usual_mode_ = mode;
        mode.c_lflag &= ~(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        mode.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    }
    put("\033[?1049h\033[?25l");  // the alternate screen, and no cursor
}

void Screen::leave() const {
    put("\033[?25h\033[?1049l");
    if (usual_mode_) {
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &*usual_mode_);
    }
}

}  // namespace isthmus::top
