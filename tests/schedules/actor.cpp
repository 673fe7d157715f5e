#include "schedules/actor.hpp"

#include <cstring>
#include <memory>

#include "schedules/claims.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

using claims::Keys;

// Long enough for one tick.
Duration block_for(Wait wait) { return wait == Wait::yes ? Duration(1s) : Duration(); }
Start start_at(From from) { return from == From::now ? Start::now() : Start::oldest(); }
std::string name_of(unsigned group) { return "g" + std::to_string(group); }

std::string text_of(Wait wait) { return wait == Wait::yes ? ", waiting" : ""; }
std::string text_of(From from) { return from == From::now ? " from now" : " from the oldest"; }
std::string text_of(Who who) { return " as " + name_of(who.group) + '/' + who.name; }
std::string text_of(const Keys& keys, std::uint64_t missed = 0) {
  std::string text = "[";
  for (const Key key : keys) text.append(text.size() > 1 ? " " : "").append(std::to_string(key));
  return text + (missed == 0 ? "]" : "], missed " + std::to_string(missed));
}

}  // namespace

struct Actor::Report {
  std::string text;
  std::vector<Chain> chains;
  bool found_work = false;
  bool may_lock = false;
};

/// What has happened since a call began.
struct Actor::Context {
  const World& world;
  std::uint64_t recycled_before = world.recycled;

  [[nodiscard]] std::uint64_t recycled() const { return world.recycled - recycled_before; }
  [[nodiscard]] static bool interrupted() { return scheduler::trace().interrupted; }
};

Actor::Actor(World& world, unsigned number, const std::string& store_path)
    : world_(world),
      number_(number),
      store_(Store::open(store_path)),
      stream_(store_.stream(scenario_stream)) {}

template <class Body>
void Actor::call(const std::string& text, std::vector<Chain> if_killed, Body body) {
  Call& record = world_.history.begin("process " + std::to_string(number_) + ": " + text,
                                      std::move(if_killed));
  scheduler::begin_call();
  Report report;
  try {
    report = body(Context{world_});
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted) throw;
    // It may have got part of the way, like a call that is killed.
    world_.history.begin("what " + text + " had done by then", record.chains).start = record.start;
    report = {"deleted", {{sees([](const Model& model) { return model.destroyed; })}}, true, true};
  }
  const scheduler::CallTrace trace = scheduler::trace();
  scheduler::end_call();
  if (!report.text.empty()) record.text += " -> " + report.text;
  world_.history.end(record, std::move(report.chains));
  if (trace.needed_tick && report.found_work) throw Violation("a lost wake-up in " + record.text);
  if (trace.waited_for_lock && !report.may_lock) throw Violation("a lock in " + record.text);
}

Keys Actor::inspect(const Batch& batch) {
  const auto look = [&] {
    Keys keys;
    for (const Entry& entry : batch) {
      if (entry.is_trimmed()) continue;
      const auto key = key_of(entry.payload());
      if (!key || *key >= world_.next_key) {
        throw Violation("entry " + to_string(entry.id()) + " is torn or overwritten");
      }
      keys.push_back(static_cast<Key>(*key));
      world_.note_id(keys.back(), entry.id());
    }
    return keys;
  };
  look();
  scheduler::offer_switch();
  return look();
}

template <class Attempt>
bool Actor::add_with(const std::string& text, unsigned count, Attempt attempt,
                     std::optional<unsigned> token) {
  bool has_added = false;
  const Key first = std::exchange(world_.next_key, static_cast<Key>(world_.next_key + count));
  const Chain appended{token ? claims::appended_once(world_.ids, first, *token, {})
                             : claims::appended(world_.ids, first, count)};
  call(text + " from key " + std::to_string(first), {appended}, [&](const Context&) -> Report {
    const std::vector<World::Span> sealed = world_.sealed_segments();
    const std::uint64_t writes = world_.writes;
    const std::uint64_t bumps = world_.version_bumps_ended;
    const Result<Id> result = attempt(first);
    has_added = static_cast<bool>(result);
    if (result && token)
      return {to_string(result.value),
              {{claims::appended_once(world_.ids, first, *token, result.value)}}};
    if (result) {
      world_.note_id(static_cast<Key>(first + count - 1), result.value);
      return {to_string(result.value), {appended}, true};
    }
    if (result.error != Errc::full) throw Error(result.error, text + ": " + result.error.message());
    if (world_.last_at_capacity < writes) throw Violation("\"full\" below the capacity");
    Report report{"full", {}};
    if (world_.version_bumps_begun != bumps) return report;
    for (const World::Span span : world_.sealed_segments()) {
      if (std::ranges::find(sealed, span) == sealed.end()) continue;
      report.chains.push_back(
          {sees([span](const Model& model) { return !model.may_recycle(span.from, span.to); })});
    }
    return report;
  });
  return has_added;
}

void Actor::add(Wait wait, unsigned count, std::size_t bytes) {
  add_with("add " + std::to_string(count) + text_of(wait), count, [&](Key first) {
    std::vector<std::string> payloads;
    std::vector<Message> messages;
    for (unsigned index = 0; index < count; ++index) {
      payloads.push_back(make_payload(first + index, bytes));
    }
    for (const std::string& payload : payloads) messages.push_back(Message::raw(payload));
    const AddOptions options{.block = block_for(wait)};
    if (producer_ && count == 1) return producer_->try_add(messages[0], options);
    return producer_ ? producer_->try_add_batch(messages, options)
                     : stream_.try_add_batch(messages, options);
  });
}

void Actor::add_in_place(Wait wait, std::size_t bytes) {
  add_with("add in place" + text_of(wait), 1, [&](Key key) -> Result<Id> {
    Result<Reservation> room = stream_.try_reserve(bytes + 64, {.block = block_for(wait)});
    if (!room) return {{}, room.error};
    const std::string payload = make_payload(key, bytes);
    std::memcpy(room.value.bytes().data(), payload.data(), bytes / 2);
    scheduler::offer_switch();
    std::memcpy(room.value.bytes().data(), payload.data(), bytes);
    room.value.shrink(bytes);
    return room.value.try_commit({.block = block_for(wait)});
  });
}

void Actor::add_with_token(unsigned token) {
  const std::string name = std::to_string(token);
  const auto attempt = [&](Key key) {
    return stream_.try_add(Message::raw(make_payload(key, 1000)), {.token = {"p", name}});
  };
  add_with("add with token " + name, 1, attempt, token);
}

void Actor::add_each(unsigned count, std::size_t bytes) {
  while (count-- > 0) add(Wait::no, 1, bytes);
}

void Actor::open_reader(From from) {
  call("open a reader" + text_of(from), {}, [&](const Context&) -> Report {
    reader_ = stream_.reader(start_at(from));
    return {"", {claims::reader_opened(number_, from)}};
  });
}

void Actor::read(unsigned count, Wait wait) {
  if (!reader_) open_reader(From::oldest);
  if (!reader_) return;  // The stream is deleted.
  call("read " + std::to_string(count) + text_of(wait), {}, [&](const Context&) -> Report {
    const Batch batch = reader_->read({.count = count, .block = block_for(wait), .spin = {}});
    const Keys keys = inspect(batch);
    if (keys.size() > count) throw Violation("a read returned more than its count");
    return {text_of(keys, batch.missed()),
            {claims::read(number_, keys, batch.missed(), keys.size() < count)},
            keys.size() + batch.missed() != 0};
  });
}

void Actor::range(bool reversed) {
  call(reversed ? "reverse range" : "range", {}, [&](const Context&) -> Report {
    Keys keys = inspect(reversed ? stream_.reverse_range() : stream_.range());
    if (reversed) std::ranges::reverse(keys);
    return {text_of(keys), {claims::whole_range(number_, keys)}};
  });
}

void Actor::length() {
  call("length", {}, [&](const Context& context) -> Report {
    const std::uint64_t length = stream_.length();
    return {std::to_string(length),
            {{sees([length, slack = context.recycled()](const Model& model) {
              const std::uint64_t present = model.count_present(0, model.end());
              return length <= present && present <= length + slack;
            })}}};
  });
}

template <class Choose, class Trim>
void Actor::trim_with(const std::string& text, Choose choose, Trim trim) {
  const auto steps = [&](std::optional<std::uint64_t> removed, std::uint64_t slack) {
    const auto note = [choose, actor = number_](Model& model, unsigned extra) {
      model.actors[actor].noted = choose(model, extra);
      return true;
    };
    return Chain{{note, static_cast<unsigned>(slack + 1)},
                 claims::head_raised(number_, removed, slack)};
  };
  call(text, {steps(std::nullopt, 12)}, [&](const Context& context) -> Report {
    const std::uint64_t removed = trim();
    return {std::to_string(removed), {steps(removed, context.recycled())}};
  });
}

void Actor::trim_to_length(unsigned length) {
  trim_with(
      "trim to length " + std::to_string(length),
      [length](const Model& model, unsigned extra) {
        return model.head_for_length(length + extra);
      },
      [&] { return stream_.trim_to_length(length); });
}

void Actor::trim_before(Key key) {
  if (!world_.ids.contains(key)) return;
  trim_with(
      "trim before key " + std::to_string(key),
      [key](const Model& model, unsigned /*extra*/) { return model.position_of(key); },
      [&] { return stream_.trim_before(world_.ids.at(key)); });
}

void Actor::remove(Key key) {
  if (!world_.ids.contains(key)) return;
  call("remove " + std::to_string(key), {claims::removed(key)}, [&](const Context&) -> Report {
    // To a length that is being counted, it is like a recycling.
    ++world_.recycled;
    const Removal result = stream_.remove(std::array{world_.ids.at(key)}).at(0);
    ++world_.recycled;
    if (result == Removal::removed) return {"removed", {claims::removed(key)}};
    return {"missing", {{sees([key](const Model& model) { return model.any_gone({key}); })}}};
  });
}

void Actor::set_policy(Policy policy) {
  const Chain steps{does([policy](Model& model) {
    model.policy = policy;
    return true;
  })};
  ++world_.version_bumps_begun;
  call("set policy " + std::to_string(static_cast<int>(policy)), {steps}, [&](const Context&) {
    stream_.set_policy(policy);
    return Report{"", {steps}};
  });
  ++world_.version_bumps_ended;
}

void Actor::destroy() {
  const Chain steps{does([](Model& model) { return model.destroyed = true; })};
  call("destroy", {steps}, [&](const Context&) -> Report {
    stream_.destroy();
    return {.text = "", .chains = {steps}, .may_lock = true};
  });
}

void Actor::open_group(unsigned group, From from) {
  const Chain steps = claims::cursor_set(number_, group, from, true);
  ++world_.version_bumps_begun;
  call("open " + name_of(group) + text_of(from), {steps}, [&](const Context&) -> Report {
    groups_[group] = stream_.group(name_of(group), start_at(from));
    return {.text = "", .chains = {steps}, .may_lock = true};
  });
  ++world_.version_bumps_ended;
}

Group& Actor::group(unsigned index) {
  if (!groups_[index]) groups_[index] = stream_.find_group(name_of(index));
  if (!groups_[index]) throw Violation("the group " + name_of(index) + " is missing");
  return *groups_[index];
}

Consumer& Actor::consumer(Who who) {
  const std::pair place(who.group, who.name);
  if (!consumers_.contains(place)) {
    consumers_.emplace(place, group(who.group).consumer(std::string(1, who.name)));
  }
  return consumers_.at(place);
}

void Actor::seek(From from, unsigned index) {
  const Chain steps = claims::cursor_set(number_, index, from, false);
  ++world_.version_bumps_begun;
  call("seek " + name_of(index) + text_of(from), {steps}, [&](const Context&) -> Report {
    group(index).seek(start_at(from));
    return {.text = "", .chains = {steps}, .may_lock = true};
  });
  ++world_.version_bumps_ended;
}

Keys Actor::take(Who who, unsigned count, Wait wait, bool needs_ack) {
  Keys keys;
  const std::string text = "take " + std::to_string(count) + text_of(who) +
                           (needs_ack ? "" : ", no ack") + text_of(wait);
  call(text, {claims::killed_take(who, count, needs_ack)}, [&](const Context&) -> Report {
    const ReadOptions options{.count = count, .block = block_for(wait), .spin = {}};
    const Batch batch =
        needs_ack ? consumer(who).read(options) : consumer(who).read_no_ack(options);
    const bool found = batch.size() + batch.missed() != 0;
    const bool drained = !found || (batch.size() < count && !Context::interrupted());
    keys = inspect(batch);
    if (keys.size() > count) throw Violation("a read returned more than its count");
    return {text_of(keys, batch.missed()),
            {claims::taken(number_, who, keys, batch.missed(), needs_ack, drained)},
            found};
  });
  return keys;
}

void Actor::select(Who who, bool idle_members) {
  // Its end hands on a wake-up, so it has to outlive the read that follows.
  Selector selector;
  bool ready = false;
  call("select" + text_of(who), {}, [&](const Context&) -> Report {
    selector.add(consumer(who));
    for (int member = 0; idle_members && member < 8; ++member) {
      Reader quiet = store().stream("quiet").reader();
      selector.add(quiet);
    }
    for (int wait = 0; idle_members && wait < 3; ++wait) selector.wait({});
    ready = !selector.wait({.block = block_for(Wait::yes), .spin = {}}).empty();
    return {ready ? "ready" : "not ready", {}, ready};
  });
  if (ready) take(who, 1);
}

Keys Actor::with_known_ids(Keys keys) const {
  std::erase_if(keys, [this](Key key) { return !world_.ids.contains(key); });
  return keys;
}

std::vector<Id> Actor::ids_of(const Keys& keys) const {
  std::vector<Id> ids;
  for (const Key key : keys) ids.push_back(world_.ids.at(key));
  return ids;
}

void Actor::ack(const Keys& wanted, Who who) {
  const Keys keys = with_known_ids(wanted);
  if (keys.empty()) return;
  call("ack " + text_of(keys) + text_of(who),
       claims::acknowledged(number_, who.group, keys, std::nullopt, true),
       [&](const Context& context) -> Report {
         const std::vector<Id> ids = ids_of(keys);
         const std::size_t count =
             ids.size() > 1 ? group(who.group).ack(ids) : std::size_t{consumer(who).ack(ids[0])};
         const auto steps =
             claims::acknowledged(number_, who.group, keys, count, context.recycled() != 0);
         return {std::to_string(count),
                 Context::interrupted() ? steps : std::vector<Chain>{claims::in_order(steps)}};
       });
}

void Actor::consume(Who who, unsigned count, Wait wait) { ack(take(who, count, wait), who); }

void Actor::claim(Who who, const Keys& wanted) {
  const Keys keys = with_known_ids(wanted);
  std::vector<Chain> if_killed;
  for (const Key key : keys) {
    if_killed.push_back({claims::delivered_again(key, who, std::nullopt, false)});
    if_killed.push_back({claims::not_claimed(key, who.group)});
  }
  call("claim " + text_of(keys) + text_of(who), if_killed, [&](const Context&) {
    const Batch batch = consumer(who).claim(ids_of(keys));
    Report report{text_of(inspect(batch)), {}};
    for (const Key key : keys) {
      const Entry* const entry = std::ranges::find(batch, world_.ids.at(key), &Entry::id);
      report.chains.push_back(
          entry == batch.end()
              ? Chain{claims::not_claimed(key, who.group)}
              : Chain{claims::none_gone({key}),
                      claims::delivered_again(key, who, entry->deliveries(), false)});
    }
    return report;
  });
}

void Actor::read_pending(Who who) {
  const Chain if_killed = claims::killed_redelivery(who, world_.next_key + claims::furthest_skip);
  call("read pending" + text_of(who), {if_killed}, [&](const Context&) {
    const Batch batch = consumer(who).read_pending();
    const Keys keys = inspect(batch);
    std::vector<Chain> commits;
    for (const Key key : keys) {
      const Entry* const entry = std::ranges::find(batch, world_.ids.at(key), &Entry::id);
      commits.push_back({claims::delivered_again(key, who, entry->deliveries(), true)});
    }
    Report report{text_of(keys), {{claims::none_gone(keys)}, claims::in_order(commits)}};
    for (Key key = 0; key < world_.next_key; ++key) {
      if (std::ranges::count(keys, key) == 0)
        report.chains.push_back({claims::not_redelivered(key, who)});
    }
    return report;
  });
}

Keys Actor::pending(unsigned index) {
  Keys keys;
  call("list what is pending in " + name_of(index), {}, [&](const Context&) {
    const std::vector<PendingEntry> listed = group(index).pending();
    Report report{"", claims::listed(world_.ids, index, listed, world_.next_key)};
    for (const PendingEntry& entry : listed) {
      const auto known = std::ranges::find(world_.ids, entry.id, &claims::Ids::value_type::second);
      if (known != world_.ids.end()) keys.push_back(known->first);
      report.text += (known != world_.ids.end() ? std::to_string(known->first) : "?") + ':' +
                     entry.consumer + 'x' + std::to_string(entry.deliveries) + ' ';
    }
    return report;
  });
  return keys;
}

void Actor::delete_consumer(Who who) {
  const Chain if_killed{claims::consumer_deleted(who, 0, UINT64_MAX)};
  call("delete consumer" + text_of(who), {if_killed}, [&](const Context&) -> Report {
    const std::uint64_t count = group(who.group).delete_consumer(std::string(1, who.name));
    const bool alone = !Context::interrupted() && world_.history.calls_under_way() == 1;
    return {std::to_string(count), {{claims::consumer_deleted(who, alone ? count : 0, count)}}};
  });
}

void Actor::create_workers_group() {
  const Chain steps = claims::cursor_set(number_, workers_group, From::oldest, true);
  call("create the workers' group", {steps}, [&](const Context&) -> Report {
    stream_.group("workers");
    return {.text = "", .chains = {steps}, .may_lock = true};
  });
}

void Actor::work() {
  if (!add_with("add work", 1, [&](Key key) {
        return stream_.try_add(Message::raw(make_payload(key, usual_bytes)));
      }))
    return;
  const char name = static_cast<char>('A' + number_);
  const std::stop_source stop;
  Call* handling = nullptr;
  const auto handle = [&](const Entry& entry) {
    const auto key = static_cast<Key>(key_of(entry.payload()).value());
    world_.note_id(key, entry.id());
    handling =
        &world_.history.begin(std::string("worker ") + name + " handles " + std::to_string(key),
                              {claims::handled(name, key, entry.deliveries())});
    scheduler::offer_switch();
    stop.request_stop();
  };
  const WorkerOptions options{.name = {name}, .retry_delay = {}, .spin = {}};
  if (Worker(stream_.find_group("workers").value(), handle, options)
          .run(stop.get_token())
          .acknowledged != 1) {
    throw Violation("a living worker has lost its entry");
  }
  world_.history.end(*handling, handling->chains);
}

void Actor::audit() {
  range();
  length();
  std::vector<std::string> names;
  call("list the groups", {}, [&](const Context&) {
    names = stream_.group_names();
    return Report{};
  });
  for (unsigned index = 0; index < max_groups; ++index) {
    if (std::ranges::find(names, name_of(index)) == names.end()) continue;
    const Who auditor{'z', index};
    ack(pending(index), auditor);
    for (Keys keys; !(keys = take(auditor, 8)).empty();) ack(keys, auditor);
  }
  // Nothing holds room after this, so the checks on "full" allow no add to fail.
  trim_to_length(0);
  for (int segment = 0; segment < 3; ++segment) add(Wait::no, 3);
  range();
}

}  // namespace shmq::test
