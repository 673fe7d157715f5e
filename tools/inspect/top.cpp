// `shmq top`: a Dashboard on a terminal.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "inspect/common.hpp"
#include "inspect/dashboard.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace shmq::inspect {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int escape = 27;

volatile std::sig_atomic_t stop_signal = 0;

class Terminal {
 public:
  Terminal() {
    is_unicode_locale();
    struct sigaction action {};
    action.sa_handler = [](int signal) { stop_signal = signal; };
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT})
      ::sigaction(signal, &action, nullptr);
    screen_ = newterm(nullptr, stdout, stdin);
    if (screen_ == nullptr)
      throw std::runtime_error("this terminal is unknown; set TERM, or use shmq ls");
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    const char* const no_color = std::getenv("NO_COLOR");
    has_colour_ = (no_color == nullptr || *no_color == '\0') && has_colors() &&
                  start_color() == OK && use_default_colors() == OK;
    if (!has_colour_) return;
    init_pair(pair_for(Tone::heading), COLOR_CYAN, -1);
    init_pair(pair_for(Tone::warning), COLOR_YELLOW, -1);
    init_pair(pair_for(Tone::alarm), COLOR_RED, -1);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    endwin();
    delscreen(screen_);
  }

  void show(Dashboard& dashboard, bool is_typing) const {
    std::vector<ScreenLine> lines =
        dashboard.draw(static_cast<std::size_t>(COLS), static_cast<std::size_t>(LINES));
    if (is_typing)
      lines.back() = {fitted("filter: " + escaped(dashboard.filter(), is_unicode_locale()) + '_',
                             static_cast<std::size_t>(COLS))};
    werase(stdscr);
    int row = 0;
    for (const ScreenLine& line : lines) {
      const bool is_bold =
          line.tone == Tone::title || line.tone == Tone::heading || line.tone == Tone::alarm;
      const bool is_coloured =
          has_colour_ && line.tone >= Tone::heading && line.tone <= Tone::alarm;
      const attr_t attributes = (is_bold ? A_BOLD : A_NORMAL) |
                                (line.tone == Tone::quiet ? A_DIM : A_NORMAL) |
                                (line.is_selected ? A_REVERSE : A_NORMAL);
      wattr_set(stdscr, attributes, is_coloured ? pair_for(line.tone) : short{0}, nullptr);
      mvwaddstr(stdscr, row++, 0, line.text.c_str());
    }
    wrefresh(stdscr);
  }

  /// Returns early for a key or a signal, a resize included. False if the terminal has gone.
  static bool wait_until(Clock::time_point deadline) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    // Never for long, since a signal may come just before the call.
    ::poll(&input, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, 1000)));
    return (input.revents & (POLLHUP | POLLERR | POLLNVAL)) == 0;
  }

 private:
  static short pair_for(Tone tone) { return static_cast<short>(tone); }

  SCREEN* screen_ = nullptr;
  bool has_colour_ = false;
};

std::optional<Command> command_for(int key) {
  // clang-format off
  switch (key) {
    case KEY_UP: case 'k': return Command::up;
    case KEY_DOWN: case 'j': return Command::down;
    case KEY_PPAGE: return Command::page_up;
    case KEY_NPAGE: case ' ': return Command::page_down;
    case KEY_HOME: case 'g': return Command::first;
    case KEY_END: case 'G': return Command::last;
    case KEY_ENTER: case KEY_RIGHT: case '\n': case 'l': return Command::open;
    case KEY_BACKSPACE: case KEY_LEFT: case escape: case 'h': return Command::back;
    case '>': case '.': case 's': return Command::next_sort;
    case '<': case ',': return Command::previous_sort;
    case 'r': return Command::reverse;
    default: return std::nullopt;
  }
  // clang-format on
}

// False once the filter is finished.
bool type_into_filter(Dashboard& dashboard, int key) {
  constexpr int rubout = 127;
  std::string filter = key == escape ? "" : dashboard.filter();
  if (key == KEY_BACKSPACE || key == rubout || key == '\b') {
    if (!filter.empty()) filter.pop_back();
  } else if (key >= ' ' && key <= UINT8_MAX) {
    filter += static_cast<char>(key);
  }
  dashboard.set_filter(std::move(filter));
  return key != escape && key != '\n' && key != KEY_ENTER;
}

// Unless told how often, it looks once a second, or less if that would take over 2.5% of a core.
Duration sample(Dashboard& dashboard, std::optional<Duration> interval) {
  const std::clock_t start = std::clock();
  dashboard.sample();
  const std::chrono::duration<double> cost(static_cast<double>(std::clock() - start) /
                                           CLOCKS_PER_SEC);
  return interval.value_or(
      std::max<Duration>(std::chrono::seconds(1), std::chrono::ceil<Duration>(40 * cost)));
}

void watch(Dashboard& dashboard, std::optional<Duration> interval) {
  const Terminal terminal;
  bool is_typing = false;
  for (Clock::time_point due = Clock::now(); stop_signal == 0 && Terminal::wait_until(due);) {
    if (Clock::now() >= due) due = Clock::now() + sample(dashboard, interval);
    for (int key = wgetch(stdscr); key != ERR; key = wgetch(stdscr)) {
      if (is_typing) {
        is_typing = type_into_filter(dashboard, key);
      } else if (key == 'q') {
        return;
      } else if (const auto command = command_for(key)) {
        dashboard.obey(*command);
      } else {
        is_typing = key == '/';
      }
    }
    terminal.show(dashboard, is_typing);
  }
}

}  // namespace

console::ExitStatus run_top(console::Options& options) {
  std::optional<Duration> interval;
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description =
          "Shows the rates, lag and fill of a store's streams and lists, live. The arrows move, "
          "Enter\n"
          "opens a key's groups and then a group's consumers, Esc goes back, < and > choose the\n"
          "column to sort by, r reverses, / filters by name, and q quits. NO_COLOR turns colour "
          "off.",
      .operands = {store_operand(options)},
      .options = {{"--interval", "TIME", "How often to look (1s, or longer for a very large store)",
                   [&](Word word) {
                     interval = console::parse_duration(word);
                     if (interval < std::chrono::milliseconds(10))
                       throw std::invalid_argument("expected at least 10ms");
                   }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  if (options.format == console::Format::json || ::isatty(STDIN_FILENO) != 1 ||
      ::isatty(STDOUT_FILENO) != 1) {
    throw std::runtime_error(
        "top is for a terminal; for a program, use shmq --json ls or shmq metrics");
  }
  Dashboard dashboard(Observer::open(options.store));
  watch(dashboard, interval);
  if (stop_signal != 0 && stop_signal != SIGINT) {
    std::signal(stop_signal, SIG_DFL);
    std::raise(stop_signal);
  }
  return console::ExitStatus::success;
}

}  // namespace shmq::inspect
