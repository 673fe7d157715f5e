#include "api/dead_letters.hpp"

#include <set>

#include <shmq/dead_letters.hpp>

#include "api/batch_buffer.hpp"
#include "api/companions.hpp"
#include "durability/sync_policy.hpp"
#include "format/companions.hpp"
#include "group/removal.hpp"
#include "jobs/companions.hpp"
#include "jobs/envelope.hpp"
#include "jobs/move.hpp"
#include "log/sync.hpp"
#include "reading/reading.hpp"

namespace shmq {
namespace {

using detail::GroupState;
using detail::StreamState;

constexpr std::size_t letters_per_page = 1024;

// Tells a group's letters from others in the same stream.
class Sender {
 public:
  // A rename leaves the letters in the dead-letter stream of the old name, and with that name.
  Sender(const GroupState& of, std::string_view letters) : of_(of) {
    const std::string suffix = format::dead_letter_name("", of.name);
    if (!letters.ends_with(suffix)) return;
    letters.remove_suffix(suffix.size());
    if (letters != of.stream->log->name() && !detail::open_any_log(of.stream->store, letters))
      former_name_ = letters;
  }

  // The ID that the letter's entry had, unless it is not a letter of this group's.
  [[nodiscard]] std::optional<Id> entry_id_in(const Entry& letter) const;

 private:
  const GroupState& of_;
  std::optional<std::string> former_name_;
};

std::optional<Id> Sender::entry_id_in(const Entry& letter) const {
  std::array<std::string_view, jobs::dead_letter_fields.size()> values;
  Entry::Iterator field = letter.begin();
  for (std::size_t index = 0; index < values.size(); ++index, ++field) {
    if (field == Entry::end() || field->name != jobs::dead_letter_fields.at(index))
      return std::nullopt;
    values.at(index) = field->value;
  }
  const bool is_ours =
      (values[0] == of_.stream->log->name() || values[0] == former_name_) && values[1] == of_.name;
  return is_ours ? Id::parse(values[2]) : std::nullopt;
}

std::shared_ptr<StreamState> find_letters(const GroupState& of, std::string_view name) {
  of.stream->check_usable();
  of.view.check();
  return detail::find_log(of.stream->store, FileKind::stream, name);
}

/// Which letters a call concerns.
struct Choice {
  std::optional<std::span<const Id>> entries{};
  Range letters{};
};

// Visits the chosen letters that were there when it began, until `visit` returns false. It pins one
// page of them at a time.
template <class Visit>
void for_each_letter(const GroupState& of, Log& letters, const Choice& choice, Visit visit) {
  const std::span<const Id> ids = choice.entries.value_or(std::span<const Id>());
  const std::set<Id> chosen(ids.begin(), ids.end());
  const Sender sender(of, letters.name());
  const Id last = std::min(choice.letters.last, log::last_id(letters));
  for (std::optional<Id> first = choice.letters.first; first;) {
    log::Pin pin(letters);
    std::vector<Entry> page;
    reading::read_range(pin, {*first, last, letters_per_page}, page);
    for (const Entry& letter : page) {
      const std::optional<Id> id = sender.entry_id_in(letter);
      if (id && (!choice.entries || chosen.contains(*id)) && !visit(letter)) return;
    }
    first = page.empty() ? std::nullopt : page.back().id().next();
  }
}

std::size_t drop_letters(const GroupState& of, std::string_view name, const Choice& choice) {
  const auto letters = find_letters(of, name);
  if (!letters) return 0;
  std::vector<Id> ids;
  for_each_letter(of, *letters->log, choice,
                  [&](const Entry& letter) { return ids.push_back(letter.id()), true; });
  const auto results = durability::durably(
      *letters->log, [&] { return group::remove_entries(*letters->log, ids, References::keep); });
  const auto count = static_cast<std::size_t>(std::ranges::count(results, Removal::removed));
  if (count != 0) letters->emit("xdel");
  return count;
}

// The workers hear of the stream before it has an entry: see Dispatcher::may_start().
std::shared_ptr<StreamState> prepare_retries(const GroupState& of) {
  const auto retries = detail::ensure_retries(of);
  jobs::trim_finished(retries->view);
  log::sync_all(retries->view.log());
  of.view.announce_release();
  return retries->stream;
}

std::size_t retry_letters(const GroupState& of, std::string_view name, const Choice& choice) {
  const auto letters = find_letters(of, name);
  if (!letters) return 0;
  std::shared_ptr<StreamState> retries;
  std::size_t count = 0;
  for_each_letter(of, *letters->log, choice, [&](const Entry& letter) {
    if (!retries) retries = prepare_retries(of);
    std::vector<Field> fields{{format::retry_id_field, letter["dead.id"]}};
    jobs::append_fields(fields, letter, jobs::dead_letter_fields.size());
    if (jobs::move_entry(
            *letters->log, letter.id(),
            {fields, *retries->log, [&] { retries->emit("xadd"); }, letter.alignment_class()}))
      ++count;
    return true;
  });
  if (count != 0) letters->emit("xdel");
  return count;
}

}  // namespace

std::size_t detail::drop_dead_letter(const GroupState& of, std::string_view letters, Id entry,
                                     std::uint64_t since_ms) {
  return drop_letters(of, letters, {std::span(&entry, 1), {.first = {since_ms, 0}}});
}

DeadLetters::DeadLetters(Group group, std::optional<std::string> stream)
    : group_(std::move(group.state_)),
      stream_(std::move(stream).value_or(
          format::dead_letter_name(group_->stream->log->name(), group_->name))) {}

Batch DeadLetters::list(const Range& range) const {
  const auto letters = find_letters(*group_, stream_);
  if (!letters || range.count == 0) return {};
  // Finds where `count` of the group's letters end, so that one pin can then cover them all.
  std::optional<Range> found;
  std::size_t count = 0;
  for_each_letter(*group_, *letters->log, {.letters = range}, [&](const Entry& letter) {
    found = Range{found ? found->first : letter.id(), letter.id()};
    return ++count < range.count;
  });
  if (!found) return {};
  const Sender sender(*group_, stream_);
  const auto buffer = detail::BatchBuffer::make(letters);
  return buffer->lend([&] {
    reading::read_range(buffer->pin(), *found, buffer->entries());
    std::erase_if(buffer->entries(),
                  [&](const Entry& letter) { return !sender.entry_id_in(letter); });
  });
}

std::size_t DeadLetters::retry() const { return retry_letters(*group_, stream_, {}); }

std::size_t DeadLetters::retry(std::span<const Id> ids) const {
  return retry_letters(*group_, stream_, {ids});
}

std::size_t DeadLetters::drop() const { return drop_letters(*group_, stream_, {}); }

std::size_t DeadLetters::drop(std::span<const Id> ids) const {
  return drop_letters(*group_, stream_, {ids});
}

}  // namespace shmq
