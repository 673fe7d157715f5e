// The body of an entry of fields: names and values in turn, each behind its LEB128 length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include <shmq/entry.hpp>

namespace shmq::format {

inline std::uint64_t encoded_size(std::string_view text) noexcept {
  std::uint64_t size = 1 + text.size();
  for (std::size_t rest = text.size(); rest >= 0x80; rest >>= 7) ++size;
  return size;
}

inline std::uint64_t encoded_size(std::span<const Field> fields) noexcept {
  std::uint64_t size = 0;
  for (const Field& field : fields) {
    size += encoded_size(field.name) + encoded_size(field.value);
  }
  return size;
}

[[gnu::always_inline]] inline std::uint64_t encoded_size(const Message& message) noexcept {
  return message.is_raw() ? message.payload().size() : encoded_size(message.fields());
}

/// Most names and values are so short that a call of memcpy would cost more than the copy.
inline void copy_text(std::string_view text, std::byte* out) noexcept {
  const auto copy_both_ends = [&](auto word) {
    std::memcpy(out, text.data(), sizeof word);
    std::memcpy(out + text.size() - sizeof word, text.data() + text.size() - sizeof word,
                sizeof word);
  };
  if (text.size() > 16) {
    std::memcpy(out, text.data(), text.size());
  } else if (text.size() >= 8) {
    copy_both_ends(std::uint64_t{});
  } else if (text.size() >= 4) {
    copy_both_ends(std::uint32_t{});
  } else if (text.size() >= 2) {
    copy_both_ends(std::uint16_t{});
  } else if (!text.empty()) {
    copy_both_ends(std::uint8_t{});
  }
}

inline std::byte* encode(std::string_view text, std::byte* out) noexcept {
  std::size_t size = text.size();
  for (; size >= 0x80; size >>= 7) *out++ = static_cast<std::byte>(size | 0x80);
  *out++ = static_cast<std::byte>(size);
  copy_text(text, out);
  return out + text.size();
}

inline void encode(std::span<const Field> fields, std::byte* out) noexcept {
  for (const Field& field : fields) out = encode(field.value, encode(field.name, out));
}

/// Writes encoded_size(message) bytes. A payload's first bytes come last, since they can share a
/// cache line with the link that readers poll, which should be taken from them only once.
[[gnu::always_inline]] inline void encode(const Message& message, std::byte* out) noexcept {
  constexpr std::size_t head = 32;
  const auto payload = message.payload();
  if (payload.size() > head) [[likely]] {
    std::memcpy(out + head, payload.data() + head, payload.size() - head);
    std::memcpy(out, payload.data(), head);
  } else if (!payload.empty()) {
    std::memcpy(out, payload.data(), payload.size());
  } else {
    encode(message.fields(), out);
  }
}

/// Takes one name or value off the front of `rest`. Empty if the bytes are malformed.
inline std::optional<std::string_view> decode(std::string_view& rest) noexcept {
  std::size_t size = 0;
  for (unsigned shift = 0; shift < 28 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    size |= std::size_t{byte & 0x7fU} << shift;
    if (byte >= 0x80) continue;
    if (size > rest.size()) break;
    const std::string_view text(rest.data(), size);
    rest.remove_prefix(size);
    return text;
  }
  return std::nullopt;
}

}  // namespace shmq::format
