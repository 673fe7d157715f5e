// Commands to one server, and its replies as hiredis parses them.
#pragma once

#include <hiredis/hiredis.h>

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "bridge/transport.hpp"

namespace shmq::bridge {

struct FreeReply {
  void operator()(redisReply* reply) const noexcept { freeReplyObject(reply); }
};
using Reply = std::unique_ptr<redisReply, FreeReply>;

// The accessors below throw if the reply has another shape. A null is empty.
std::string_view text(const redisReply& reply);
std::span<redisReply* const> items(const redisReply& reply);
const redisReply& item(const redisReply& reply, std::size_t index);
std::uint64_t number(const redisReply& reply);

using Words = std::initializer_list<std::string_view>;

// A command is its number of words and then each word. hiredis's formatter would allocate and copy
// twice for each entry.
void encode_count(std::string& bytes, std::size_t words);
void encode_word(std::string& bytes, std::string_view word);
void encode(std::string& bytes, Words words);

/// Whether to keep the strings inside an array. Those that are not kept leave null pointers.
enum class Strings : bool { skip, keep };

/// Calls throw as those of a Transport do.
class Connection {
 public:
  Connection(const Address& address, const Waiter& waiter, const std::optional<Tls>& tls = {});

  /// Takes in replies meanwhile. If the server hangs up, receive() says so after the last of them.
  void send(std::string_view bytes) { transport_.send(bytes); }
  [[nodiscard]] Reply receive(Strings strings = Strings::keep);

 private:
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_;
  Transport transport_;
};

}  // namespace shmq::bridge
