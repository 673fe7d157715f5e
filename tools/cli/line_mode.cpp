#include "cli/line_mode.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <optional>
#include <system_error>

#include "cli/split_line.hpp"

namespace shmq::cli {
namespace {

// Room for the largest entry with every byte written as \xHH, and for the rest of its command.
constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t max_line_bytes = 4 * limits::entry_bytes + mebibyte;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

struct Line {
  std::string text;
  bool too_long = false;  ///< The text is then only its beginning.
};

// Unlike getline(), this takes bounded memory whatever the input. Empty at the end of the input.
std::optional<Line> read_line() {
  Line line;
  int byte = 0;
  while ((byte = getc_unlocked(stdin)) != EOF && byte != '\n') {
    line.too_long = line.text.size() == max_line_bytes;
    if (!line.too_long) line.text += static_cast<char>(byte);
  }
  if (std::ferror(stdin) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read standard input");
  }
  if (byte == EOF && line.text.empty()) return std::nullopt;
  // Not only on the first line, since scripts get joined with cat.
  if (line.text.starts_with(byte_order_mark)) line.text.erase(0, byte_order_mark.size());
  return line;
}

std::variant<std::vector<std::string>, commands::Failure> words_of(const Line& line,
                                                                   std::uint64_t number) {
  std::string problem;
  if (line.too_long) {
    problem = "longer than " + std::to_string(max_line_bytes / mebibyte) + " MiB; split the entry";
  } else {
    auto split = split_line(line.text);
    if (auto* words = std::get_if<std::vector<std::string>>(&split)) return std::move(*words);
    problem = describe(std::get<SplitError>(split));
  }
  return commands::Failure{"ERR line " + std::to_string(number) + ": " + problem};
}

bool asks_to_leave(commands::Words words) {
  return words.size() == 1 &&
         (commands::is_keyword(words[0], "QUIT") || commands::is_keyword(words[0], "EXIT"));
}

}  // namespace

ExitStatus run_lines(commands::Session& session, Format format) {
  const bool interactive = isatty(STDIN_FILENO) == 1;
  const bool prompt = interactive && isatty(STDOUT_FILENO) == 1;
  bool failed = false;
  for (std::uint64_t number = 1;; ++number) {
    if (prompt) print(stdout, "shmq> ");
    const std::optional<Line> line = read_line();
    if (!line) {
      if (prompt) print(stdout, "\n");
      break;
    }
    const auto parsed = words_of(*line, number);
    commands::Reply reply;
    if (const auto* owned = std::get_if<std::vector<std::string>>(&parsed)) {
      const std::vector<std::string_view> words(owned->begin(), owned->end());
      if (words.empty()) continue;
      if (asks_to_leave(words)) break;
      reply = session.execute(words);
    } else {
      reply = std::get<commands::Failure>(parsed);
    }
    failed = failed || reply.failed();
    print(stdout, reply, format);
  }
  return failed && !interactive ? ExitStatus::failure : ExitStatus::success;
}

}  // namespace shmq::cli
