// One socket to one server, on hiredis. Every wait has a time limit, and ends at a stop request.
#pragma once

#include <hiredis/hiredis.h>

#include <chrono>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "bridge/server.hpp"
#include "common/descriptor.hpp"

namespace shmq::bridge {

/// Trouble that may pass. Whether the commands in flight were executed is unknown.
struct Outage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The server closed the connection.
struct Hangup : Outage {
  using Outage::Outage;
};

struct Stopped : std::exception {};

class Waiter {
 public:
  explicit Waiter(const std::stop_token& stop);

  /// Returns the events that poll() found, which are none after `limit`. Throws Stopped.
  [[nodiscard]] int await(int descriptor, short events, std::chrono::milliseconds limit) const;
  void sleep(std::chrono::milliseconds time) const { static_cast<void>(await(-1, 0, time)); }

 private:
  struct Ring {
    int descriptor;
    void operator()() const noexcept;
  };

  common::Descriptor bell_;
  std::stop_callback<Ring> on_stop_;
};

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

/// Calls throw Outage or Stopped, after which it is of no more use.
class Connection {
 public:
  Connection(const Address& address, const Waiter& waiter);

  /// Takes in replies meanwhile. If the server hangs up, receive() says so after the last of them.
  void send(std::string_view bytes);
  [[nodiscard]] Reply receive(Strings strings = Strings::keep);

 private:
  [[nodiscard]] int await(short events) const;
  void take_in();

  const Waiter& waiter_;
  std::unique_ptr<redisContext, decltype(&redisFree)> context_;
  bool is_closed_ = false;
};

}  // namespace shmq::bridge
