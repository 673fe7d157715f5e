#include "cli/line_mode.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <system_error>

#include "cli/listening.hpp"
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

// Standard input. Unlike getline(), this takes bounded memory whatever the input, and it lets
// messages be printed while it waits, even in the middle of a line.
class Input {
 public:
  explicit Input(Listening& listening) noexcept : listening_(listening) {}

  /// Empty at the end of the input.
  std::optional<Line> read_line() {
    Line line;
    bool is_whole = false;
    while (!is_whole && (!unread_.empty() || refill())) {
      const std::string_view part = unread_.substr(0, unread_.find('\n'));
      is_whole = part.size() < unread_.size();
      unread_.remove_prefix(part.size() + (is_whole ? 1 : 0));
      line.too_long = line.too_long || part.size() > max_line_bytes - line.text.size();
      if (!line.too_long) line.text += part;
    }
    if (!is_whole && line.text.empty()) return std::nullopt;
    // Not only on the first line, since scripts get joined with cat.
    if (line.text.starts_with(byte_order_mark)) line.text.erase(0, byte_order_mark.size());
    return line;
  }

 private:
  bool refill() {
    while (!has_ended_) {
      listening_.until_readable(STDIN_FILENO);
      const ssize_t size = ::read(STDIN_FILENO, buffer_.data(), buffer_.size());
      if (size > 0) {
        unread_ = {buffer_.data(), static_cast<std::size_t>(size)};
        return true;
      }
      if (size < 0 && errno != EINTR) {
        throw std::system_error(errno, std::generic_category(), "cannot read standard input");
      }
      has_ended_ = size == 0;
    }
    return false;
  }

  Listening& listening_;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
  bool has_ended_ = false;
};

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
  Listening listening(session.subscriptions(), format);
  Input input(listening);
  bool failed = false;
  for (std::uint64_t number = 1;; ++number) {
    if (prompt && !session.subscriptions().any()) print(stdout, "shmq> ");
    const std::optional<Line> line = input.read_line();
    if (!line) {
      if (prompt) print(stdout, "\n");
      if (!interactive) listening.for_ever();
      break;
    }
    listening.print_due();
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
    listening.print_due();
  }
  return (failed || listening.failed()) && !interactive ? ExitStatus::failure : ExitStatus::success;
}

}  // namespace shmq::cli
