// How a request says where its reply goes, and how the reply is encoded.
//
// A request's first field has its number, its deadline and its requester's channel. The reply is
// published on that channel. So a requester needs one subscriber for all its requests, and if it
// dies it leaves what any dead subscriber does.
#pragma once

#include <string>

#include "jobs/envelope.hpp"

namespace shmq::jobs {

inline constexpr std::string_view reply_field = "reply.to";
/// A worker publishes on no other channel, whatever an entry says.
inline constexpr std::string_view reply_channel_prefix = "shmq.reply.";

struct ReplyAddress {
  std::uint64_t request = 0;
  std::uint64_t deadline_ms = 0;  ///< From this wall-clock millisecond on, no worker starts it.
  std::string_view channel;

  /// Empty unless the entry is a request.
  static std::optional<ReplyAddress> of(const Entry& entry);
  /// Sets `text` to the value of the field.
  void encode(std::string& text) const;
};

/// Sets `bytes` to what is published.
void encode_reply(std::uint64_t request, const Message& message, std::string& bytes);

struct DecodedReply {
  std::uint64_t request = 0;
  Entry::Kind kind = Entry::Kind::raw;
  std::string_view body;
};
std::optional<DecodedReply> decode_reply(std::string_view bytes) noexcept;

}  // namespace shmq::jobs
