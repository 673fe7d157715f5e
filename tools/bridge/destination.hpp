// The remote side of a push, in its two modes: how entries are written, and how the server shows
// which of them it has.
#pragma once

#include <memory>
#include <string>

#include "bridge/outbox.hpp"

namespace shmq::bridge {

class Destination {
 public:
  Destination() = default;
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  virtual ~Destination() = default;

  /// Outside a transaction. Watches for changes from here on, and returns the ID up to which the
  /// server has had our entries. Throws if another writer is in the way.
  virtual Id locate() = 0;

  virtual void encode_add(std::string& commands, const Entry& entry) const = 0;
  /// Whether what locate() found leaves room for the parcel.
  [[nodiscard]] virtual bool admits(const Parcel& parcel) const = 0;
  /// Ends the transaction that has the parcel's commands, and watches anew.
  virtual void commit(const Parcel& parcel) = 0;
  /// Takes the answers to commit(). False if locate() must find out how things stand.
  [[nodiscard]] virtual bool confirm(const Parcel& parcel) = 0;
};

std::unique_ptr<Destination> make_destination(const Job& job, Link& link, const Outbox& outbox);

}  // namespace shmq::bridge
