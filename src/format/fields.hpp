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

inline std::uint64_t encoded_size(const Message& message) noexcept {
  if (message.is_raw()) return message.payload().size();
  std::uint64_t size = 0;
  for (const Field& field : message.fields()) {
    size += encoded_size(field.name) + encoded_size(field.value);
  }
  return size;
}

inline std::byte* encode(std::string_view text, std::byte* out) noexcept {
  std::size_t size = text.size();
  for (; size >= 0x80; size >>= 7) *out++ = static_cast<std::byte>(size | 0x80);
  *out++ = static_cast<std::byte>(size);
  if (!text.empty()) std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

/// Writes encoded_size(message) bytes.
inline void encode(const Message& message, std::byte* out) noexcept {
  const auto payload = message.payload();
  if (!payload.empty()) {
    std::memcpy(out, payload.data(), payload.size());
    return;
  }
  for (const Field& field : message.fields()) out = encode(field.value, encode(field.name, out));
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
