#include "cli/prompt.hpp"

#include <editline/readline.h>
#include <langinfo.h>

#include <clocale>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "commands/table.hpp"

namespace shmq::cli {
namespace {

// Called until it returns null, first with a `state` of zero.
char* next_command(const char* start, int state) {
  static std::size_t next = 0;
  const auto table = commands::command_table();
  for (next = state == 0 ? 0 : next; next < table.size();) {
    const std::string name(table[next++].name);
    const bool repeats = next > 1 && table[next - 2].name == name;
    if (!repeats && ::strncasecmp(name.c_str(), start, std::strlen(start)) == 0)
      return ::strdup(name.c_str());
  }
  return nullptr;
}

char** complete(const char* word, int start, int /*end*/) {
  rl_attempted_completion_over = 1;  // Never file names.
  return start == 0 ? rl_completion_matches(word, next_command) : nullptr;
}

}  // namespace

Prompt::Prompt() {
  // In the C locale the editor would drop every byte that is not ASCII.
  if (std::setlocale(LC_CTYPE, "") == nullptr ||
      std::strcmp(::nl_langinfo(CODESET), "ANSI_X3.4-1968") == 0) {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
  if (const char* const chosen = std::getenv("SHMQ_HISTORY")) {
    history_file_ = chosen;
  } else if (const char* const home = std::getenv("HOME")) {
    history_file_ = std::string(home) + "/.shmq_history";
  }
  // The editor makes the file private, which must not happen to /dev/null.
  if (history_file_.starts_with("/dev/") && !history_file_.starts_with("/dev/shm/"))
    history_file_.clear();
  rl_readline_name = "shmq";
  rl_attempted_completion_function = complete;
  using_history();
  stifle_history(1000);
  if (!history_file_.empty()) read_history(history_file_.c_str());
}

std::optional<console::Line> Prompt::read_line() {
  const std::unique_ptr<char, decltype(&std::free)> typed(readline("shmq> "), std::free);
  if (!typed) return std::nullopt;
  console::Line line{typed.get()};
  if (!line.text.empty() && !line.text.starts_with(' ')) {
    add_history(typed.get());
    // At once, since Ctrl-C ends the process. A history that cannot be saved is no error.
    if (!history_file_.empty()) write_history(history_file_.c_str());
  }
  return line;
}

}  // namespace shmq::cli
