#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <shmq/options.hpp>

namespace shmq::console {

/// Room for the largest entry with every byte written as \xHH, and for the rest of its command.
inline constexpr std::size_t max_line_bytes = 4 * limits::entry_bytes + (std::size_t{1} << 20);

struct Line {
  std::string text;
  bool too_long = false;  ///< The text is then only its beginning.
  bool is_whole = true;   ///< False for a last line that lacks its LF.
};

/// Standard input. Unlike getline(), this takes bounded memory whatever the input, and it lets the
/// caller do something before each wait, even in the middle of a line.
class Input {
 public:
  explicit Input(std::function<void()> before_waiting)
      : before_waiting_(std::move(before_waiting)) {}

  /// Without its LF, and without a UTF-8 byte order mark. Empty at the end of the input. Throws if
  /// the input starts with the byte order mark of UTF-16 or UTF-32.
  std::optional<Line> read_line();

 private:
  bool refill();

  std::function<void()> before_waiting_;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace shmq::console
