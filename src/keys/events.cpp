#include "keys/events.hpp"

#include "os/failure.hpp"
#include "pubsub/glob.hpp"

namespace shmq::keys {
namespace {

using format::event_bit;
using format::event_letters;

constexpr std::string_view keyspace_prefix = "__keyspace@0__:";
constexpr std::string_view keyevent_prefix = "__keyevent@0__:";

// The classes that the letter A stands for.
constexpr std::uint32_t class_a = [] {
  std::uint32_t bits = 0;
  for (const char letter : std::string_view("g$lshzxetda")) bits |= event_bit(letter);
  return bits;
}();

}  // namespace

void Events::choose(std::string_view letters) {
  std::uint32_t bits = 0;
  for (const char& letter : letters) {
    if (letter != 'A' && event_letters.find(letter) == std::string_view::npos) {
      os::fail(Errc::invalid_argument, os::quote({&letter, 1}) +
                                           " is not a class of key events; use letters of A" +
                                           std::string(event_letters));
    }
    bits |= letter == 'A' ? class_a : event_bit(letter);
  }
  chosen_.store(bits, seq_cst);
}

std::string Events::letters() const {
  std::uint32_t bits = chosen_.load(relaxed);  // It guards no other data.
  std::string letters;
  if ((bits & class_a) == class_a) {
    letters = "A";
    bits &= ~class_a;
  }
  for (const char letter : event_letters) {
    if ((bits & event_bit(letter)) != 0) letters += letter;
  }
  return letters;
}

void Events::publish(std::string_view event, std::string_view key) const noexcept {
  const std::uint32_t bits = chosen_.load(relaxed);  // It guards no other data.
  const auto send = [&](std::string_view prefix, std::string_view rest, std::string_view payload) {
    peer_.after_commit([&] { broker_.publish(std::string(prefix).append(rest), payload); });
  };
  if ((bits & event_bit('K')) != 0) send(keyspace_prefix, key, event);
  if ((bits & event_bit('E')) != 0) send(keyevent_prefix, event, key);
}

bool may_hear_of_expiry(std::string_view subscription, bool is_pattern) {
  constexpr std::string_view expired = "__keyevent@0__:expired";
  if (!is_pattern) return subscription == expired || subscription.starts_with(keyspace_prefix);
  const std::string start = pubsub::glob_prefix(subscription);
  return pubsub::glob_matches(subscription, expired) || start.starts_with(keyspace_prefix) ||
         keyspace_prefix.starts_with(start);
}

}  // namespace shmq::keys
