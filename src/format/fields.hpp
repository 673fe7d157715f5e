// The body of an entry of fields: names and values in turn, each behind its LEB128 length.
//
// If the last field is `payload_field`, its value's length is padded with bytes that add nothing
// to it, so that the value is aligned as a raw payload is.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include <shmq/entry.hpp>
#include <shmq/options.hpp>

namespace shmq::format {

/// What a name or value of `bytes` takes with its length.
inline std::uint64_t size_with_length(std::uint64_t bytes) noexcept {
  std::uint64_t size = 1 + bytes;
  for (; bytes >= 0x80; bytes >>= 7) ++size;
  return size;
}

inline std::uint64_t encoded_size(std::string_view text) noexcept {
  return size_with_length(text.size());
}

inline std::uint64_t unpadded_size(std::span<const Field> fields) noexcept {
  std::uint64_t size = 0;
  for (const Field& field : fields) {
    size += encoded_size(field.name) + encoded_size(field.value);
  }
  return size;
}

/// Where a payload of `size` bytes starts, in a body that has `fields` before it.
inline std::uint64_t payload_start(std::span<const Field> fields, std::uint64_t size) noexcept {
  const std::uint64_t least =
      unpadded_size(fields) + encoded_size(payload_field) + size_with_length(size) - size;
  return (least + payload_alignment - 1) / payload_alignment * payload_alignment;
}

/// Where the last field's value starts if it is a payload to align, and otherwise zero. Padding
/// never makes an entry larger than any stream can take.
inline std::uint64_t padded_start(std::span<const Field> fields) noexcept {
  if (fields.empty() || fields.back().name != payload_field) [[likely]]
    return 0;
  const std::size_t size = fields.back().value.size();
  const std::uint64_t start = payload_start(fields.first(fields.size() - 1), size);
  return start + size <= limits::entry_bytes ? start : 0;
}

inline std::uint64_t encoded_size(std::span<const Field> fields) noexcept {
  const std::uint64_t start = padded_start(fields);
  return start == 0 ? unpadded_size(fields) : start + fields.back().value.size();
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

inline std::byte* encode_unpadded(std::span<const Field> fields, std::byte* out) noexcept {
  for (const Field& field : fields) out = encode(field.value, encode(field.name, out));
  return out;
}

/// Writes a length so that it fills `out`, which is long enough.
inline void encode_padded_length(std::size_t size, std::span<std::byte> out) noexcept {
  for (std::byte& byte : out) {
    byte = static_cast<std::byte>(size | 0x80);
    size >>= 7;
  }
  out.back() &= std::byte{0x7f};
}

/// Fills `head`, all that comes before a payload. Returns the part with the payload's length.
inline std::span<std::byte> encode_head(std::span<const Field> fields, std::size_t size,
                                        std::span<std::byte> head) noexcept {
  const std::span length(encode(payload_field, encode_unpadded(fields, head.data())),
                         head.data() + head.size());
  encode_padded_length(size, length);
  return length;
}

/// Copies the first bytes last, since they can share a cache line with the link that readers poll,
/// which should be taken from them only once.
[[gnu::always_inline]] inline void copy_backwards(std::span<const std::byte> bytes,
                                                  std::byte* out) noexcept {
  constexpr std::size_t head = 32;
  if (bytes.size() > head) [[likely]] {
    if (bytes.size() > 8 * head) [[unlikely]] {
      std::memcpy(out + head, bytes.data() + head, bytes.size() - head);
    } else {
      for (auto at = static_cast<std::ptrdiff_t>(bytes.size() - head); at > 0; at -= head) {
        std::memcpy(out + at, bytes.data() + at, head);
        asm("" : "+r"(at));  // Or the compiler makes this loop a call of memcpy again.
      }
    }
    std::memcpy(out, bytes.data(), head);
  } else if (!bytes.empty()) {
    std::memcpy(out, bytes.data(), bytes.size());
  }
}

inline void encode(std::span<const Field> fields, std::byte* out) noexcept {
  const std::uint64_t start = padded_start(fields);
  if (start == 0) return static_cast<void>(encode_unpadded(fields, out));
  const std::string_view payload = fields.back().value;
  copy_backwards(std::as_bytes(std::span(payload)), out + start);
  encode_head(fields.first(fields.size() - 1), payload.size(), {out, start});
}

/// Writes encoded_size(message) bytes.
[[gnu::always_inline]] inline void encode(const Message& message, std::byte* out) noexcept {
  if (!message.payload().empty()) [[likely]] {
    copy_backwards(message.payload(), out);
  } else {
    encode(message.fields(), out);
  }
}

/// Takes one name or value off the front of `rest`. Empty if the bytes are malformed.
[[gnu::always_inline]] inline std::optional<std::string_view> decode(
    std::string_view& rest) noexcept {
  const char* at = rest.data();
  const char* const end = at + rest.size();
  if (at == end) return std::nullopt;
  auto byte = static_cast<unsigned char>(*at++);
  std::size_t size = byte & 0x7fU;
  for (unsigned shift = 7; byte >= 0x80; shift = std::min(shift + 7, 56U)) [[unlikely]] {
      if (at == end) return std::nullopt;
      byte = static_cast<unsigned char>(*at++);
      size |= std::size_t{byte & 0x7fU} << shift;
    }
  if (size > static_cast<std::size_t>(end - at)) return std::nullopt;
  rest = {at + size, end};
  return std::string_view(at, size);
}

}  // namespace shmq::format
