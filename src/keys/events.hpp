// Key events. Each is published after its change has committed, by whoever committed it, so it
// comes once; or never, if that process dies in between.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "format/key_events.hpp"
#include "peers/peer.hpp"
#include "pubsub/broker.hpp"

namespace shmq::keys {

using format::EventClass;

class Events {
 public:
  Events(const peers::Peer& peer, pubsub::Broker& broker) noexcept
      : peer_(peer), chosen_(peer.shared().key_events), broker_(broker) {}

  template <class... Classes>
  [[nodiscard, gnu::always_inline]] bool wants(Classes... any) const noexcept {
    // A setting that guards no other data.
    return (chosen_.load(relaxed) & (static_cast<std::uint32_t>(any) | ...)) != 0;
  }
  [[gnu::always_inline]] void emit(EventClass of, const char* event,
                                   std::string_view key) const noexcept {
    if (wants(of)) [[unlikely]]
      publish(event, key);
  }

  /// Sets which events are published. Commits with one store. Throws Errc::invalid_argument.
  void choose(std::string_view letters);
  [[nodiscard]] std::string letters() const;

 private:
  [[gnu::cold]] void publish(std::string_view event, std::string_view key) const noexcept;

  const peers::Peer& peer_;
  format::Shared<std::uint32_t>& chosen_;
  pubsub::Broker& broker_;
};

/// Whether a subscription could get an `expired` event. It may say so of one that cannot.
bool may_hear_of_expiry(std::string_view subscription, bool is_pattern);

}  // namespace shmq::keys
