// Each parcel is one transaction. In a plain pipeline an XADD can fail, for want of memory or
// because the slot has moved, while a later one succeeds, and that gap can never be filled. A
// transaction with such a command is discarded whole.
//
// Only one is in flight, since the next must not execute unless this one did. Its MULTI is
// confirmed before its commands are sent, since they would otherwise execute one by one.
#include <utility>

#include "bridge/destination.hpp"

namespace shmq::bridge {
namespace {

/// While there is nothing to send, an empty transaction looks this often for a change.
constexpr std::chrono::seconds heartbeat{1};
/// The least that a server's limits on a request can be set to.
constexpr std::size_t always_accepted_bytes = 1 << 20;
constexpr int max_hangups = 5;

class Pusher {
 public:
  Pusher(const Store& store, const Job& job, const std::stop_token& stop)
      : stop_(stop),
        waiter_(stop),
        notices_(job),
        link_(job.server, waiter_),
        outbox_(store, job, notices_),
        destination_(make_destination(job, link_, outbox_)),
        encode_([this](std::string& bytes, const Entry& entry) {
          destination_->encode_add(bytes, entry);
        }) {}

  void run() {
    keep_going(
        link_, waiter_, notices_, [this] { begin(); }, [this] { step(); });
  }

 private:
  void begin() {
    const Id newest = outbox_.stream().last_id();
    outbox_.resume(destination_->locate(), newest);
    link_.ask({"MULTI"});
    static_cast<void>(link_.reply());
    outbox_.pack(parcel_, encode_, {});
  }

  void step() {
    if (parcel_.entries == 0 && parcel_.missed == 0) {
      outbox_.pack(parcel_, encode_, {.block = heartbeat, .stop = stop_});
    }
    if (stop_.stop_requested()) throw Stopped();
    outbox_.account_for(parcel_);
    if (destination_->admits(parcel_) && deliver()) {
      outbox_.release(parcel_);
      std::swap(parcel_, next_);
      return;
    }
    link_.confirm_route();
    link_.tell({"DISCARD"});
    begin();
  }

  bool deliver() {
    try {
      link_.tell_encoded(parcel_.commands, parcel_.entries);
      destination_->commit(parcel_);
      link_.ask({"MULTI"});
      link_.flush();
      // The server is busy meanwhile. Without a backlog, later is better: more will have come.
      next_.clear();
      if (parcel_.is_full) outbox_.pack(next_, encode_, {});
      const bool is_confirmed = destination_->confirm(parcel_);
      static_cast<void>(link_.reply());
      hangups_ = 0;
      return is_confirmed;
    } catch (const Hangup&) {
      if (parcel_.commands.size() < always_accepted_bytes || ++hangups_ < max_hangups) throw;
      throw std::runtime_error(
          link_.node() + " hangs up each time it is sent entry " + to_string(parcel_.last) +
          ", of " + std::to_string(parcel_.commands.size()) +
          " bytes; raise its proto-max-bulk-len and client-query-buffer-limit");
    }
  }

  std::stop_token stop_;
  Waiter waiter_;
  Notices notices_;
  Link link_;
  Outbox outbox_;
  std::unique_ptr<Destination> destination_;
  Outbox::Encoder encode_;
  Parcel parcel_;
  Parcel next_;
  int hangups_ = 0;
};

}  // namespace

void push(const Store& store, const Job& job, const std::stop_token& stop) {
  Pusher(store, job, stop).run();
}

}  // namespace shmq::bridge
