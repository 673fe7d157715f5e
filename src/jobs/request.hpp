// How a request says where its reply goes, and how the reply is encoded.
//
// A request's first field has its requester's channel, its deadline and its number. The reply is
// published on that channel. So a requester needs one subscriber for all its requests, and if it
// dies it leaves what any dead subscriber does.
#pragma once

#include <string>

#include "jobs/envelope.hpp"

namespace shmq::jobs {

inline constexpr std::string_view reply_field = "reply.to";
/// This form says that the request is raw. Its payload is the second field.
inline constexpr std::string_view raw_reply_field = "reply.raw.to";
/// A worker publishes on no other channel, whatever an entry says.
inline constexpr std::string_view reply_channel_prefix = "shmq.reply.";

/// Makes the values of that field for one requester.
class AddressText {
 public:
  explicit AddressText(std::string_view channel);
  /// The result is good until the next call.
  std::string_view of(std::uint64_t request, std::uint64_t deadline_ms) noexcept;

 private:
  std::string text_;
  std::uint64_t deadline_ms_ = 0;  // As `text_` has it.
};

struct Request {
  std::uint64_t number = 0;
  std::uint64_t deadline_ms = 0;  ///< From this wall-clock millisecond on, no worker starts it.
  std::string_view channel;
  std::optional<std::string_view> payload{};  ///< If it is raw.

  /// Empty unless the entry is a request.
  static std::optional<Request> in(const Entry& entry);
};

/// Returns what is to be published, which lies in `buffer`.
std::string_view encode_reply(std::uint64_t request, const Message& message, std::string& buffer);

struct DecodedReply {
  std::uint64_t request = 0;
  Entry::Kind kind = Entry::Kind::raw;
  std::string_view body;
};
std::optional<DecodedReply> decode_reply(std::string_view bytes) noexcept;

}  // namespace shmq::jobs
