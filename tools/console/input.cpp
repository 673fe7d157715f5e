#include "console/input.hpp"

#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "common/text.hpp"

namespace shmq::console {

std::optional<Line> Input::read_line() {
  Line line;
  line.is_whole = false;
  while (!line.is_whole && (!unread_.empty() || refill())) {
    const std::string_view part = unread_.substr(0, unread_.find('\n'));
    line.is_whole = part.size() < unread_.size();
    unread_.remove_prefix(part.size() + (line.is_whole ? 1 : 0));
    line.too_long = line.too_long || part.size() > max_line_bytes - line.text.size();
    if (!line.too_long) line.text += part;
  }
  if (!std::exchange(has_begun_, true) && common::starts_as_utf16_or_32(line.text)) {
    throw std::runtime_error(
        "line 1: the input is UTF-16 or UTF-32; convert it to UTF-8 with iconv");
  }
  // Not only on the first line, since files get joined with cat.
  common::drop_byte_order_mark(line.text);
  if (!line.is_whole && line.text.empty()) return std::nullopt;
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
