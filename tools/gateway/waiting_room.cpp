#include "gateway/waiting_room.hpp"

#include "commands/session.hpp"

namespace shmq::gateway {
namespace {

Instant from_now(Duration time) {
  const Instant now = Clock::now();
  return time >= Instant::max() - now ? Instant::max() : now + time;
}

// The key or group that a handle stood for is no longer there, which is no fault.
bool is_absence(const Error& error) {
  return commands::is_gone(error) || error.code() == Errc::wrong_type;
}

}  // namespace

WaitingRoom::WaitingRoom(commands::Keyspace& keys, EventLoop& loop)
    : keys_(keys), loop_(loop), new_keys_(keys.store().path(), loop) {}

std::size_t WaitingRoom::awaited_keys(bool only_with_groups) const {
  std::size_t count = 0;
  const std::string* last = nullptr;
  for (const auto& [key, line] : lines_) {
    if (line.clients.empty() || (only_with_groups && line.kind != Kind::group)) continue;
    if (last == nullptr || *last != key) ++count;
    last = &key;
  }
  return count;
}

void WaitingRoom::join(Waiter& client, const commands::Suspension& wait) {
  Stay& stay = stays_[&client];
  stay.deadline = from_now(wait.block);
  for (const std::string_view key : wait.keys) {
    const auto line = line_for(key, wait);
    std::list<Waiter*>& clients = line->second.clients;
    if (!clients.empty() && clients.back() == &client) continue;  // It names the key twice.
    stay.places.emplace_back(line, clients.insert(clients.end(), &client));
  }
  set_alarm(client, stay, wait.retry_after);
}

void WaitingRoom::leave(Waiter& client) {
  const auto stay = stays_.extract(&client);
  if (!stay) return;
  for (const auto& [line, place] : stay.mapped().places) {
    line->second.clients.erase(place);
    if (line->second.clients.empty()) mark_due(line);
  }
  if (stay.mapped().alarm) alarms_.erase(*stay.mapped().alarm);
}

template <class Source>
std::size_t WaitingRoom::add_member(Source& source) {
  const std::size_t member = selector_.add(source);
  try {
    if (!is_watched_) loop_.watch(selector_.descriptor(), [this] { on_selector(); });
  } catch (...) {
    selector_.remove(member);
    throw;
  }
  is_watched_ = true;
  return member;
}

std::size_t WaitingRoom::add_subscriber(Waiter& client, Subscriber& subscriber) {
  const std::size_t member = add_member(subscriber);
  members_.insert_or_assign(member, &client);
  return member;
}

void WaitingRoom::remove_member(std::size_t member) {
  selector_.remove(member);
  members_.erase(member);
}

void WaitingRoom::touch(std::string_view key) {
  for (auto [line, end] = lines_.equal_range(key); line != end; ++line) mark_due(line);
}

void WaitingRoom::on_alarm() {
  const Instant now = Clock::now();
  while (!alarms_.empty() && alarms_.begin()->first <= now) {
    Waiter& client = *alarms_.begin()->second;
    Stay& stay = stays_.at(&client);
    alarms_.erase(*std::exchange(stay.alarm, std::nullopt));
    if (stay.deadline <= now) {
      client.time_out();
    } else if (const std::optional<Duration> retry_after = client.retry()) {
      set_alarm(client, stay, *retry_after);
    }
  }
  if (new_keys_.next_look() <= now) {
    for (auto line = lines_.begin(); line != lines_.end(); ++line) {
      if (!line->second.member) mark_due(line);
    }
    serve_due();
    if (waits_for_new_keys()) new_keys_.looked(now);
  }
  if (!alarms_.empty()) loop_.set_alarm(alarms_.begin()->first);
  loop_.set_alarm(new_keys_.next_look());
}

WaitingRoom::Lines::iterator WaitingRoom::line_for(std::string_view key,
                                                   const commands::Suspension& wait) {
  for (auto [line, end] = lines_.equal_range(key); line != end; ++line) {
    if (line->second.kind == wait.kind && line->second.group == wait.group) return line;
  }
  const auto line =
      lines_.emplace(key, Line{wait.kind, std::string(wait.group), std::string(wait.consumer)});
  line->second.young = young_.insert(young_.end(), {Clock::now(), line->first, &line->second});
  return line;
}

// Serving a line attaches it, and then finds what has come since its commands ran.
void WaitingRoom::attach_born_by(Instant time) {
  for (; !young_.empty() && young_.front().born <= time; young_.pop_front()) {
    young_.front().line->young.reset();
    touch(young_.front().key);
  }
  serve_due();
}

void WaitingRoom::mark_due(Lines::iterator line) {
  if (!std::exchange(line->second.is_due, true)) due_.push_back(line);
}

// Only this erases lines, so that a client may leave its own at any time.
void WaitingRoom::serve_lines() {
  while (!due_.empty()) {
    const auto line = due_.front();
    due_.pop_front();
    line->second.is_due = false;
    if (line->second.clients.empty()) {
      if (line->second.young) young_.erase(*line->second.young);
      detach(line->second);
      lines_.erase(line);
    } else {
      serve(line);
    }
  }
  if (waits_for_new_keys()) {
    new_keys_.start();
  } else {
    new_keys_.stop();
  }
}

void WaitingRoom::serve(Lines::iterator line) {
  std::list<Waiter*>& clients = line->second.clients;
  const Kind kind = line->second.kind;
  try {
    // As in Redis, only a group's absence ends a wait.
    if (!has_key(line) && kind != Kind::group) return;
  } catch (const Error& error) {
    while (!clients.empty()) clients.front()->unblock(commands::failure_of(error));
    return;
  }
  if (kind == Kind::stream) {
    // A copy, since one client's reply can have another dropped for lack of memory.
    for (Waiter* const client : std::vector<Waiter*>(clients.begin(), clients.end())) {
      if (client->is_blocked()) client->retry();
    }
  } else {
    // Once one finds nothing, so would the rest.
    while (!clients.empty() && !clients.front()->retry()) {
    }
  }
}

// Whether the key is of the type that the line waits for.
bool WaitingRoom::has_key(Lines::iterator line) {
  const auto& [key, held] = *line;
  if (!held.young) {
    refresh(line);
    return held.member.has_value();
  }
  try {
    return held.kind == Kind::list ? keys_.list(key)->length() != 0
                                   : keys_.find_stream(key).has_value();
  } catch (const Error& error) {
    if (!is_absence(error)) throw;
    return false;
  }
}

// Afterwards the selector reports whatever the clients' next attempts will not see.
void WaitingRoom::refresh(Lines::iterator line) {
  Line& held = line->second;
  if (held.member) {
    try {
      if (auto* const list = std::get_if<List>(&held.source)) static_cast<void>(list->length());
      if (auto* const reader = std::get_if<Reader>(&held.source)) {
        reader->seek(Start::now());
      }
      if (held.source_group) static_cast<void>(held.source_group->lag());
      return;
    } catch (const Error& error) {
      detach(held);
      if (!is_absence(error)) throw;
    }
  }
  try {
    attach(line);
  } catch (const Error& error) {
    detach(held);
    if (!is_absence(error)) throw;
  }
}

void WaitingRoom::attach(Lines::iterator line) {
  auto& [key, held] = *line;
  if (held.kind == Kind::list) {
    held.member = add_member(held.source.emplace<List>(keys_.store().list(key)));
  } else {
    const std::optional<Stream> stream =
        key.size() > limits::stream_name_bytes ? std::nullopt : keys_.store().find_stream(key);
    if (!stream) return;
    if (held.kind == Kind::stream) {
      held.member = add_member(held.source.emplace<Reader>(stream->reader(Start::now())));
    } else {
      held.source_group = stream->find_group(held.group);
      if (!held.source_group) return;
      Consumer consumer = held.source_group->consumer(held.consumer);
      held.member = add_member(held.source.emplace<Consumer>(std::move(consumer)));
    }
  }
  ++attached_lines_;
  members_.insert_or_assign(*held.member, line);
}

void WaitingRoom::detach(Line& line) {
  if (const auto member = std::exchange(line.member, std::nullopt)) {
    remove_member(*member);
    --attached_lines_;
  }
  line.source = {};
  line.source_group.reset();
}

void WaitingRoom::set_alarm(Waiter& client, Stay& stay, Duration retry_after) {
  const Instant time = std::min(stay.deadline, from_now(retry_after));
  if (time == Instant::max()) return;
  stay.alarm = alarms_.emplace(time, &client);
  loop_.set_alarm(time);
}

void WaitingRoom::on_selector() {
  std::vector<std::size_t> ready;
  try {
    const std::span<const std::size_t> members = selector_.wait({});
    ready.assign(members.begin(), members.end());
  } catch (const Error& error) {
    // Nobody would be woken, so nobody may wait.
    const commands::Failure failure = commands::failure_of(error);
    while (!stays_.empty()) stays_.begin()->first->unblock(failure);
    serve_due();
    while (!members_.empty()) std::get<Waiter*>(members_.begin()->second)->close_with(failure.text);
  }
  for (const std::size_t member : ready) {
    const auto found = members_.find(member);
    if (found == members_.end()) continue;
    if (const auto* const line = std::get_if<Lines::iterator>(&found->second)) {
      mark_due(*line);
    } else {
      std::get<Waiter*>(found->second)->take_pushes();
    }
  }
  serve_due();
}

}  // namespace shmq::gateway
