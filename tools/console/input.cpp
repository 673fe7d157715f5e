#include "console/input.hpp"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace shmq::console {

std::optional<Line> Input::read_line() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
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
  // Not only on the first line, since files get joined with cat.
  if (line.text.starts_with(byte_order_mark)) line.text.erase(0, byte_order_mark.size());
  return line;
}

bool Input::refill() {
  while (!has_ended_) {
    before_waiting_();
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

}  // namespace shmq::console
