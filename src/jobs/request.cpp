#include "jobs/request.hpp"

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <utility>

#include "format/fields.hpp"

namespace shmq::jobs {
namespace {

// A reply starts with one word: the request's number times two, and one more if the reply is raw.
constexpr std::size_t reply_header = sizeof(std::uint64_t);

// An address is the channel, and then the deadline and the number, each after a space. They have a
// fixed width, in which eight digits are converted at once.
constexpr std::size_t number_bytes = 1 + 16;
constexpr std::uint64_t each_byte = 0x0101010101010101;

std::uint64_t eight_digits(std::uint32_t number) noexcept {
  std::uint64_t word = number;
  word = (word | word << 16) & 0x0000ffff0000ffff;
  word = (word | word << 8) & 0x00ff00ff00ff00ff;
  word = (word | word << 4) & 0x0f * each_byte;
  const std::uint64_t is_letter = (word + 6 * each_byte) >> 4 & each_byte;
  return word + '0' * each_byte + is_letter * ('a' - '0' - 10);
}

// Bytes that are no digits give some number, which does no harm.
std::uint64_t value_of_digits(std::uint64_t word) noexcept {
  word = ((word & 0x0f * each_byte) + (word >> 6 & each_byte) * 9) & 0x0f * each_byte;
  word = (word | word >> 4) & 0x00ff00ff00ff00ff;
  word = (word | word >> 8) & 0x0000ffff0000ffff;
  return (word | word >> 16) & 0xffffffff;
}

void write_number(std::uint64_t number, char* place) noexcept {
  auto* const digits = reinterpret_cast<unsigned char*>(place + 1);
  boost::endian::store_big_u64(digits, eight_digits(static_cast<std::uint32_t>(number >> 32)));
  boost::endian::store_big_u64(digits + 8, eight_digits(static_cast<std::uint32_t>(number)));
}

std::uint64_t read_number(const char* place) noexcept {
  const auto* const digits = reinterpret_cast<const unsigned char*>(place + 1);
  return value_of_digits(boost::endian::load_big_u64(digits)) << 32 |
         value_of_digits(boost::endian::load_big_u64(digits + 8));
}

}  // namespace

AddressText::AddressText(std::string_view channel)
    : text_(std::string(channel).append(2 * number_bytes, ' ')) {}

std::string_view AddressText::of(std::uint64_t request, std::uint64_t deadline_ms) noexcept {
  char* const numbers = text_.data() + text_.size() - 2 * number_bytes;
  if (std::exchange(deadline_ms_, deadline_ms) != deadline_ms) write_number(deadline_ms, numbers);
  write_number(request, numbers + number_bytes);
  return text_;
}

std::optional<Request> Request::in(const Entry& entry) {
  if (entry.is_raw()) return std::nullopt;
  Entry::Iterator field = entry.begin();
  if (field == Entry::end()) return std::nullopt;
  // What follows is likely to be in its writer's cache, and can travel while the address is read.
  for (const int ahead : {64, 128}) __builtin_prefetch(field->value.data() + ahead);
  const bool is_raw = field->name == raw_reply_field;
  const std::string_view text = field->value;
  if ((!is_raw && field->name != reply_field) || !text.starts_with(reply_channel_prefix) ||
      text.size() < reply_channel_prefix.size() + 2 * number_bytes) {
    return std::nullopt;
  }
  const std::string_view channel = text.substr(0, text.size() - 2 * number_bytes);
  const char* const numbers = text.data() + channel.size();
  if (numbers[0] != ' ' || numbers[number_bytes] != ' ') return std::nullopt;
  Request request{read_number(numbers + number_bytes), read_number(numbers), channel};
  if (is_raw && ++field != Entry::end()) request.payload = field->value;
  return request;
}

std::string_view encode_reply(std::uint64_t request, const Message& message, std::string& buffer) {
  const std::uint64_t header = request << 1 | (message.is_raw() ? 1 : 0);
  const std::size_t size = reply_header + format::encoded_size(message);
  if (buffer.size() < size) buffer.resize(size);
  std::memcpy(buffer.data(), &header, reply_header);
  format::encode(message, reinterpret_cast<std::byte*>(buffer.data()) + reply_header);
  return {buffer.data(), size};
}

std::optional<DecodedReply> decode_reply(std::string_view bytes) noexcept {
  if (bytes.size() < reply_header) return std::nullopt;
  std::uint64_t header = 0;
  std::memcpy(&header, bytes.data(), reply_header);
  return DecodedReply{header >> 1, (header & 1) != 0 ? Entry::Kind::raw : Entry::Kind::fields,
                      bytes.substr(reply_header)};
}

}  // namespace shmq::jobs
