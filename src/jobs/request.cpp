#include "jobs/request.hpp"

#include <cstring>

#include "format/fields.hpp"

namespace shmq::jobs {
namespace {

// A reply starts with one word: the request's number times two, and one more if the reply is raw.
constexpr std::size_t reply_header = sizeof(std::uint64_t);

}  // namespace

std::optional<ReplyAddress> ReplyAddress::of(const Entry& entry) {
  std::optional<std::string_view> text = first_field(entry, reply_field);
  if (!text) return std::nullopt;
  const auto request = take_number(*text);
  const auto deadline_ms = take_number(*text);
  if (!request || !deadline_ms || !text->starts_with(reply_channel_prefix)) return std::nullopt;
  return ReplyAddress{*request, *deadline_ms, *text};
}

void ReplyAddress::encode(std::string& text) const {
  text.clear();
  for (const std::uint64_t number : {request, deadline_ms}) {
    std::array<char, 20> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr) += ' ';
  }
  text += channel;
}

void encode_reply(std::uint64_t request, const Message& message, std::string& bytes) {
  const std::uint64_t header = request << 1 | (message.is_raw() ? 1 : 0);
  bytes.resize(reply_header + format::encoded_size(message));
  std::memcpy(bytes.data(), &header, reply_header);
  format::encode(message, reinterpret_cast<std::byte*>(bytes.data()) + reply_header);
}

std::optional<DecodedReply> decode_reply(std::string_view bytes) noexcept {
  if (bytes.size() < reply_header) return std::nullopt;
  std::uint64_t header = 0;
  std::memcpy(&header, bytes.data(), reply_header);
  return DecodedReply{header >> 1, (header & 1) != 0 ? Entry::Kind::raw : Entry::Kind::fields,
                      bytes.substr(reply_header)};
}

}  // namespace shmq::jobs
