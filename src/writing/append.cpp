#include "writing/append.hpp"

#include <string>

namespace shmq::writing {

void fail_size(const Log& log, std::uint64_t size, std::size_t count) {
  const bool is_list = log.kind() == FileKind::list;
  if (count == 0) {
    os::fail(Errc::invalid_argument,
             is_list ? "a batch needs at least one element" : "a batch needs at least one entry");
  }
  const char* const entries = count == 1 ? "an entry" : "a batch";
  os::fail(Errc::too_large, std::string(is_list ? "a push" : entries) + " of " +
                                std::to_string(size) + " bytes is too large for " + log.title() +
                                ", which takes " + std::to_string(log::entry_limit(log)) +
                                " (half its capacity, and 32 MiB at most); split it" +
                                (size <= limits::entry_bytes ? ", or raise the capacity" : ""));
}

Outcome check_chosen_id(Log& log, std::uint32_t count, const AddOptions& options) {
  if (!depends_on_last_id(options)) return {};
  Pin pin(log);
  return choose_id(log::find_tail(pin).end.id, count, options, 0);
}

Outcome append_anywhere(Log& log, std::span<const Message> messages, const AddOptions& options,
                        std::uint64_t now_ms) {
  const auto count = static_cast<std::uint32_t>(messages.size());
  if (const Outcome chosen = check_chosen_id(log, count, options); !chosen.ok()) return chosen;
  return with_space(log, [&] {
    auto uncommitted = write_uncommitted(log, messages, 0);
    return uncommitted ? uncommitted->commit(options, now_ms) : Outcome{{}, Status::full};
  });
}

void fail_add(Log& log, const Outcome& outcome) {
  if (outcome.status == Status::full) os::fail(Errc::full, log::explain_full(log));
  if (outcome.status == Status::id_too_small) {
    os::fail(Errc::id_too_small, "the ID must be above " + to_string(outcome.id) +
                                     ", the last of " + log.title() +
                                     "; choose a higher one, or none");
  }
  if (outcome.status == Status::conflict) {
    os::fail(Errc::conflict, "the last ID of " + log.title() + " is " + to_string(outcome.id) +
                                 ", not `if_last_id`; read what is new, and decide again");
  }
  os::fail(Errc::ids_exhausted,
           log.title() + " has no IDs left; delete it, or go on in another stream");
}

void find_new_tail(Pin& pin, TailState& tail) { tail.move_to(log::pin_tail(pin)); }

}  // namespace shmq::writing
