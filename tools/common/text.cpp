#include "common/text.hpp"

namespace shmq::common {

void append_printable(std::string& out, char byte) {
  constexpr std::string_view digits = "0123456789abcdef";
  const auto value = static_cast<unsigned char>(byte);
  if (value >= ' ' && value <= '~') {
    out += byte;
  } else if (const std::size_t control = std::string_view("\n\r\t\b\a").find(byte);
             control != std::string_view::npos) {
    out += {'\\', std::string_view("nrtba")[control]};
  } else {
    out += {'\\', 'x', digits[value / 16], digits[value % 16]};
  }
}

std::string printable(std::string_view bytes) {
  std::string out;
  for (const char byte : bytes) append_printable(out, byte);
  return out;
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return std::to_string(count).append(1, ' ').append(count == 1 ? one : many);
}

bool starts_as_utf16_or_32(std::string_view text) noexcept {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
         text.starts_with(std::string_view("\0\0\xFE\xFF", 4));
}

void drop_byte_order_mark(std::string& text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  if (text.starts_with(mark)) text.erase(0, mark.size());
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace shmq::common
