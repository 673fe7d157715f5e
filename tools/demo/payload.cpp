#include "demo/payload.hpp"

#include <cstring>
#include <type_traits>

namespace shmq::demo {
namespace {

static_assert(std::is_trivially_copyable_v<Payload>);
static_assert(std::has_unique_object_representations_v<Payload>);

// One to one, so a change to the input always changes the result.
std::uint64_t scramble(std::uint64_t value) {
  value = (value + 1) * 0x9e3779b97f4a7c15;
  return value ^ (value >> 32);
}

}  // namespace

Payload::Payload(std::uint64_t number, Clock::time_point sent) : number_(number), sent_(sent) {
  std::uint64_t state =
      scramble(number) ^ static_cast<std::uint64_t>(sent.time_since_epoch().count());
  for (std::uint64_t& word : filler_) {
    state = scramble(state);
    word = state;
  }
}

std::optional<Payload> Payload::verify(std::span<const std::byte> bytes) {
  Payload found;
  if (bytes.size() != sizeof found) return std::nullopt;
  std::memcpy(static_cast<void*>(&found), bytes.data(), sizeof found);
  if (found != Payload(found.number_, found.sent_)) return std::nullopt;
  return found;
}

}  // namespace shmq::demo
