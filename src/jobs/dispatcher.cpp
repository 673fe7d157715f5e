#include "jobs/dispatcher.hpp"

#include "durability/sync_policy.hpp"
#include "format/companions.hpp"
#include "jobs/process.hpp"

namespace shmq::jobs {
namespace {

using Kind = WorkerEvent::Kind;

constexpr std::uint64_t liveness_interval_ms = 20;
// The pause between sweeps grows with the number of keys, so that they take a small part of the
// time.
constexpr std::uint64_t keys_per_ms_of_pause = 500;

// Nothing wakes a sleeper when a process dies, so the workers of a group take turns to poll. This
// removes the consumers of dead processes, which leaves their entries unowned.
void check_liveness(const group::View& group, std::uint64_t now_ms) {
  auto& checked_ms = group.block().liveness_checked_ms;  // A hint: at worst a check is late.
  const std::uint64_t last = checked_ms.load(relaxed);
  if (os::ms_apart(last, now_ms) < liveness_interval_ms) return;
  if (checked_ms.replace(last, now_ms, relaxed)) group::dismiss_departed(group);
}

// Takes the count of dropped pending entries that no worker has reported yet.
std::uint64_t take_drops_to_report(const group::View& group) noexcept {
  auto& word = group.block().counters.drops_to_report;
  std::uint64_t drops = word.load(relaxed);
  while (drops != 0 && group.exists()) {
    if (word.compare_exchange(drops, 0, relaxed)) return drops;
  }
  return 0;
}

std::string error_text(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return std::string(std::string_view(error.what()).substr(0, longest_error));
  } catch (...) {
    return "the handler threw something that is not a std::exception";
  }
}

const char* why_unfinished(const group::View& group, format::Owner last, format::Owner ours) {
  if (last == group.unowned(Why::released) || last == group.unowned(Why::deferred))
    return "its last consumer released it";
  if (last == group.unowned(Why::failed)) return "its last handler threw";
  if (format::is_unowned(last) || last == ours) return "its last consumer died or left";
  return "its last consumer's lease ran out";
}

// A dead letter that was handed back, with the ID and the fields that it had at first.
Entry as_at_first(const Entry& retried) {
  const std::optional<std::string_view> text = first_field(retried, format::retry_id_field);
  const std::optional<Id> id = text ? Id::parse(*text) : std::nullopt;
  if (!text || !id) return retried;
  const char* const start = text->data() + text->size();
  const char* end = start;
  for (const Field& field : retried) end = field.value.data() + field.value.size();
  return {*id, Entry::Kind::fields, std::as_bytes(std::span(start, end)), retried.deliveries(),
          retried.alignment_class()};
}

// A dead letter cannot tell a raw entry from one that had only this field. They read alike.
std::optional<std::string_view> lone_payload(const Entry& entry) {
  const std::optional<std::string_view> payload = first_field(entry, payload_field);
  return payload && ++entry.begin() == Entry::end() ? payload : std::nullopt;
}

}  // namespace

Dispatcher::Dispatcher(Run& run, Queue& queue, const group::View& group, group::Member& member)
    : run_(run), queue_(queue), group_(group), member_(member) {
  if (run.options.order_by) order_.emplace(group, *run.options.order_by);
  group::dismiss_departed(group);
}

Dispatcher::~Dispatcher() {
  if (partner_ != nullptr) partner_->partner_ = nullptr;
}

void Dispatcher::serve_retries_of(Dispatcher& main) noexcept {
  serves_retries_ = true;
  partner_ = &main;
  main.partner_ = this;
}

Duration Dispatcher::time_left(std::uint64_t now_ms) const noexcept {
  return ready_.empty() ? std::min(worker_tick, pass_.time_left(now_ms)) : Duration::zero();
}

bool Dispatcher::step(bool waits, Duration spin) {
  const std::uint64_t now_ms = os::wall_ms();
  check_liveness(group_, now_ms);
  if (order_) sweep(now_ms);
  const bool tries_pending = is_starting_ || std::exchange(pending_goes_next_, true);
  if (tries_pending && pass_.time_left(now_ms) == Duration::zero() && take_pending(now_ms)) {
    pending_goes_next_ = false;
    return true;
  }
  is_starting_ = false;
  return take_ready(now_ms) ||
         take_new(waits ? time_left(now_ms) : Duration::zero(), spin, now_ms) ||
         (!tries_pending && pass_.time_left(now_ms) == Duration::zero() && take_pending(now_ms));
}

Dispatcher::Taken Dispatcher::describe(Batch& batch, Location location,
                                       std::uint64_t now_ms) const {
  const Entry& entry = batch.front();
  return {batch,
          entry,
          location,
          now_ms,
          serves_retries_ ? as_at_first(entry) : entry,
          order_ ? order_->key_of(entry) : std::nullopt};
}

void Dispatcher::sync_claim() {
  run_.unsynced.run([&] { durability::make_durable(group_.log()); });
  run_.unsynced.sync();
}

bool Dispatcher::take_pending(std::uint64_t now_ms) {
  std::optional<ClaimedEntry> claimed;
  Batch batch = queue_.collect([&](log::Pin& pin, std::vector<Entry>& entries) {
    claimed = pass_.claim_next(pin, entries);
  });
  if (!claimed) return false;
  sync_claim();
  const auto stuck = stuck_.extract(claimed->id);
  if (batch.empty()) {
    report(run_.stats.gone, {Kind::gone, claimed->id, claimed->before.deliveries, {}});
    return true;
  }
  const Taken taken = describe(batch, claimed->location, now_ms);
  if (claimed->before.deliveries < run_.options.max_deliveries) {
    handle(taken);
  } else if (const std::error_code refusal = dead_letter(
                 taken, stuck ? stuck.mapped()
                              : why_unfinished(group_, claimed->before.owner, member_.owner))) {
    pass_.postpone_dead_letters(refusal == Errc::too_large);
  } else if (taken.key) {
    find_ready(*taken.key);
  }
  return true;
}

bool Dispatcher::take_ready(std::uint64_t now_ms) {
  const auto if_parked = [&](const DeliveryState& delivery) {
    return is_parked(group_, delivery) ? std::optional(group::delivered_again(delivery, now_ms))
                                       : std::nullopt;
  };
  while (!ready_.empty()) {
    const Ready next = ready_.front();
    ready_.pop_front();
    std::optional<Id> gone;
    const auto claim = [&](log::Pin& pin, std::vector<Entry>& entries) {
      at_location(group_, pin, next.location, [&](group::Ledger& ledger, std::uint32_t index) {
        // Even a trimmed entry is left alone if another worker has taken it.
        if (const auto found = ledger.pending(index); !found || !is_parked(group_, found->delivery))
          return;
        const group::Take take = group::take_pending(group_, member_, ledger, index, if_parked);
        const log::Record record = ledger.segment().record_at(index);
        if (take.result == group::Take::Result::gone) gone = record.id;
        if (take.result == group::Take::Result::taken)
          ledger.segment().append_to(entries, record, take.after.deliveries);
      });
    };
    Batch batch = queue_.collect(std::cref(claim));
    if (batch.empty() && !gone) continue;
    sync_claim();
    if (gone) {
      report(run_.stats.gone, {Kind::gone, *gone, 0, {}});
      find_ready(next.key);
    } else {
      handle(describe(batch, next.location, now_ms));
    }
    return true;
  }
  return false;
}

bool Dispatcher::take_new(Duration block, Duration spin, std::uint64_t now_ms) {
  // It reads one entry, since the rest of a batch would count as delivered while they waited.
  reading_.block = run_.unsynced.writes() == 0 ? block : Duration::zero();
  reading_.spin = spin;
  Batch batch = run_.unsynced.run([&] { return queue_.read(reading_); });
  if (!batch.empty() || block != Duration::zero()) run_.unsynced.sync();
  report(run_.stats.missed, {Kind::missed, {}, 0, {}, batch.missed()});
  report(run_.stats.dropped, {Kind::dropped, {}, 0, {}, take_drops_to_report(group_)});
  if (batch.empty()) return false;
  const group::LastDelivery& last = member_.last_delivery;
  handle(describe(batch, {last.segment.ref(), last.cursor().next - 1}, now_ms), true);
  return true;
}

// A retried dead letter lies in another stream than the later entries of its key. Those wait while
// it is pending, and it waits while one of them has an owner. Each side has taken its own entry
// before it looks at the other's, so they cannot both start.
bool Dispatcher::may_start(KeyOrder::Key key, Position position, bool is_new) {
  if (!order_) return false;
  if (!(is_new ? order_->is_first(key, member_.last_delivery) : order_->is_first(key, position)))
    return false;
  if (partner_ == nullptr && look_for_retries) look_for_retries();
  if (partner_ == nullptr || !partner_->order_) return true;
  const std::optional<KeyOrder::Head> rival = partner_->order_->head(key);
  return !rival || (serves_retries_ && format::is_unowned(rival->delivery.owner));
}

void Dispatcher::find_ready(KeyOrder::Key key) {
  for (Dispatcher* const side : {this, partner_}) {
    if (side == nullptr || !side->order_) continue;
    const std::optional<Location> parked = side->order_->parked_head(key);
    if (parked && side->may_start(key, parked->position)) side->ready_.push_back({key, *parked});
  }
}

void Dispatcher::sweep(std::uint64_t now_ms) {
  if (!order_ || os::ms_apart(swept_ms_, now_ms) <
                     liveness_interval_ms + order_->key_count() / keys_per_ms_of_pause)
    return;
  swept_ms_ = now_ms;
  std::vector<KeyOrder::Head> heads;
  order_->sweep(heads);
  std::ranges::sort(heads, {}, [](const KeyOrder::Head& head) { return head.location.position; });
  ready_.clear();
  for (const KeyOrder::Head& head : heads) {
    if (may_start(head.key, head.location.position)) ready_.push_back({head.key, head.location});
  }
}

void Dispatcher::handle(const Taken& taken, bool is_new) {
  const std::optional<Request> request = Request::in(taken.shown);
  if (taken.key && !may_start(*taken.key, taken.location.position, is_new)) {
    if (put_back(taken, Why::deferred, format::parked_ms)) note_parked(group_);
  } else if (request && os::wall_ms() >= request->deadline_ms) {
    if (queue_.ack(taken.entry.id())) report(run_.stats.expired, Kind::expired, taken, "");
  } else {
    run_handler(taken, request);
  }
  if (taken.key) find_ready(*taken.key);
}

// A raw request or dead letter has its payload in a field, from which the handler gets it back.
Entry Dispatcher::for_handler(const Taken& taken, const std::optional<Request>& request) const {
  const std::optional<std::string_view> payload = request           ? request->payload
                                                  : serves_retries_ ? lone_payload(taken.shown)
                                                                    : std::nullopt;
  if (!payload) return taken.shown;
  return {taken.shown.id(), Entry::Kind::raw, std::as_bytes(std::span(*payload)),
          taken.shown.deliveries(), taken.shown.alignment_class()};
}

void Dispatcher::run_handler(const Taken& taken, const std::optional<Request>& request) {
  const Entry given = for_handler(taken, request);
  RunningJob job(context_, taken.location, request, taken.batch, given);
  std::optional<std::string> error;
  process([&](const Entry& entry) { run_.handler(entry, job); }, given, [] {},
          [&](const std::exception_ptr& thrown) { error = error_text(thrown); });
  if (job.wish == RunningJob::Wish::retry) return postpone(taken, job.delay, error.value_or(""));
  if (job.wish == RunningJob::Wish::reject) {
    // First, so that no handler gets it again if the move is cut short or has to wait for room.
    change_owned(group_, taken.location, member_.owner, [&](DeliveryState& delivery) {
      delivery.deliveries = std::max(delivery.deliveries, run_.options.max_deliveries);
    });
    dead_letter(taken, job.reason);
    return;
  }
  if (!error) return succeed(taken);
  // A handler that fails while its worker is being stopped has most likely failed for that reason.
  if (run_.stop.stop_requested()) return postpone(taken, {}, *error);
  fail(taken, *error);
}

// A success counts even if the lease has run out: the entry is acknowledged wherever it has gone
// since.
bool Dispatcher::succeed_late(const Taken& taken) {
  if (os::wall_ms() <= taken.since_ms + to_ms(run_.options.lease)) return false;
  log::Pin pin(group_.log());
  // The number of its deliveries, if this call has acknowledged it.
  const auto deliveries =
      at_location(group_, pin, taken.location,
                  [&](group::Ledger& ledger, std::uint32_t index) -> std::optional<std::uint32_t> {
                    while (const auto found = ledger.pending(index)) {
                      if (!ledger.acknowledge(*found)) continue;
                      group::after_ack(group_, ledger.segment(), index);
                      return found->delivery.deliveries;
                    }
                    return std::nullopt;
                  });
  durability::make_durable(group_.log());
  // Another worker may have found the entry pending, and be about to add its dead letter.
  if (deliveries >= run_.options.max_deliveries) queue_.stop_dead_letter_moves();
  return queue_.drop_dead_letter(taken.shown.id(), taken.since_ms) || deliveries;
}

void Dispatcher::succeed(const Taken& taken) {
  if (!run_.unsynced.run([&] { return queue_.ack(taken.entry.id()); }) && !succeed_late(taken))
    return report(run_.stats.moved, Kind::moved, taken, "");
  ++run_.stats.acknowledged;
  if (order_) order_->note_finished(taken.location.position);
}

void Dispatcher::fail(const Taken& taken, const std::string& error) {
  const std::uint32_t deliveries = taken.entry.deliveries();
  if (deliveries >= run_.options.max_deliveries) {
    dead_letter(taken, error);
  } else if (put_back(taken, Why::failed,
                      ms_after(backoff_ms(run_.options, deliveries, taken.location.position)))) {
    report(run_.stats.failed, Kind::failed, taken, error);
  } else {
    report(run_.stats.moved, Kind::moved, taken, error);
  }
}

void Dispatcher::postpone(const Taken& taken, Duration delay, std::string_view error) {
  const bool was_ours = put_back(taken, Why::deferred, ms_after(to_ms(delay)));
  report(was_ours ? run_.stats.postponed : run_.stats.moved,
         was_ours ? Kind::postponed : Kind::moved, taken, error);
}

// The CAS on the delivery state commits. If the process then dies, the dismissal of its consumer
// notifies the workers.
bool Dispatcher::put_back(const Taken& taken, Why why, std::uint64_t due_ms) {
  const bool was_ours =
      change_owned(group_, taken.location, member_.owner, [&](DeliveryState& delivery) {
        delivery.owner = group_.unowned(why);
        delivery.delivered_ms = due_ms;
        if (why == Why::deferred) delivery.deliveries -= std::min(delivery.deliveries, 1U);
      });
  if (!was_ours || due_ms == format::parked_ms) return was_ours;
  group_.announce_release();
  durability::make_durable(group_.log());
  return true;
}

// Returns why the dead-letter stream refused the entry, if it did.
std::error_code Dispatcher::dead_letter(const Taken& taken, const std::string& error) {
  Kind kind = Kind::dead_lettered;
  try {
    if (!queue_.dead_letter(taken.location, taken.shown, error)) kind = Kind::moved;
  } catch (const Error& refusal) {
    group_.log().check_not_deleted();
    group_.check();
    stuck_[taken.entry.id()] = error;
    report(run_.stats.stuck, Kind::stuck, taken, refusal.what());
    return refusal.code();
  }
  report(kind == Kind::moved ? run_.stats.moved : run_.stats.dead_lettered, kind, taken, error);
  return {};
}

void Dispatcher::report(std::uint64_t& total, Kind kind, const Taken& taken,
                        std::string_view error) const {
  report(total, {kind, taken.shown.id(), taken.shown.deliveries(), error});
}

void Dispatcher::report(std::uint64_t& total, const WorkerEvent& event) const {
  total += event.count;
  if (event.count != 0 && run_.options.on_event) run_.options.on_event(event);
}

}  // namespace shmq::jobs
