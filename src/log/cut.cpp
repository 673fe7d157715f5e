#include "log/cut.hpp"

#include <cinttypes>
#include <cstdio>

#include "format/group.hpp"
#include "log/ring.hpp"
#include "log/unlinking.hpp"
#include "peers/background.hpp"

namespace shmq::log {
namespace {

using peers::PeerId;

constexpr std::string_view kept_suffix = ".kept";

// Zero unless it was set for this saver.
std::uint64_t value_for(PeerId saver, const format::SharedPair& word) noexcept {
  const format::Pair seen = word.load();  // SYNC(cut)
  return seen.low == saver ? seen.high : 0;
}

// The first value stays. The look at the saver keeps a caller that was paused from overwriting the
// mark of a later cut.
void set_once(const Log& log, format::SharedPair& word, PeerId saver, std::uint64_t value) {
  for (;;) {
    const format::Pair seen = word.glance();  // SYNC(cut): this and the CAS.
    if (seen.low == saver || saver_of(log.peer()) != saver) return;
    if (word.replace(seen, {saver, value})) return;
  }
}

// As find_tail(), but also for a log that has been deleted or renamed.
Tail find_last_segment(Pin& pin) {
  for (;;) {
    const auto segment = try_pin(pin, tail_ref(pin.log()));
    if (!segment) continue;
    const End end = segment->find_end();
    if (!format::is_sealed(end.link)) return {*segment, end};
    follow_seal(*segment, end.link);
  }
}

// Commits with the CAS of `newest`. Dying before it leaves the other words to the next caller.
void write_mark(Log& log, PeerId saver) {
  format::StreamHeader& header = log.header();  // SYNC(cut): all its words.
  format::LogCut& cut = header.cut;
  const bool is_list = header.identity.kind == format::FileKind::list;
  set_once(log, cut.deadline, saver, header.deadline.load(seq_cst));
  set_once(log, cut.start, saver, (is_list ? header.list.state.high : header.head).load(seq_cst));
  Pin pin(log);
  set_once(log, cut.end, saver, find_last_segment(pin).position());

  // Admitting or deleting a log marks it first, so what is seen here was so at the cut.
  const Tail tail = find_last_segment(pin);
  const bool is_key = header.admission.load(seq_cst) == format::Admission::admitted &&
                      tail.end.link != format::link_destroyed &&
                      !(is_list && value_for(saver, cut.start) == value_for(saver, cut.end));
  set_once(log, cut.newest, saver, is_key ? tail.segment.ref().sequence : 0);
}

// False if that saver's cut is not in force. It ends the cut of one that has died.
bool is_saving(const peers::Peer& peer, PeerId saver) {
  if (saver == 0 || saver_of(peer) != saver) return false;
  if (peer.is_alive(saver)) return true;
  end_cut(peer, saver);
  return false;
}

template <class Step>
void do_or_end_cut(const Log& log, PeerId saver, Step step) noexcept {
  try {
    if (is_saving(log.peer(), saver)) step();
  } catch (const std::exception&) {
    end_cut(log.peer(), saver);
  }
}

std::string hexadecimal(std::uint64_t word) {
  std::array<char, 17> digits{};
  static_cast<void>(std::snprintf(digits.data(), digits.size(), "%016" PRIx64, word));
  return {digits.data(), digits.size() - 1};
}

std::string kept_prefix(PeerId saver) { return hexadecimal(saver) + '-'; }

}  // namespace

void write_cut_mark(Log& log) noexcept {
  const PeerId saver = saver_of(log.peer());
  do_or_end_cut(log, saver, [&] { write_mark(log, saver); });
}

std::optional<CutMark> awaited_mark(Log& log) noexcept {
  const PeerId saver = saver_of(log.peer());
  if (saver == 0 || !format::is_key(log.header().identity.kind)) return std::nullopt;
  mark_cut(log);
  const format::LogCut& cut = log.header().cut;
  const Sequence newest = value_for(saver, cut.newest);
  if (newest == 0 || value_for(saver, cut.copied) > newest) return std::nullopt;
  return CutMark{.saver = saver,
                 .deadline = value_for(saver, cut.deadline),
                 .start = value_for(saver, cut.start),
                 .end = value_for(saver, cut.end),
                 .newest = newest};
}

PeerId keeper_of_segment(Log& log, Sequence sequence) noexcept {
  const auto mark = awaited_mark(log);
  return mark && sequence <= mark->newest ? mark->saver : 0;
}

// Once false, it stays so. The saver pins the segment and then asks; a claimer asks and then looks
// for pins. So the saver never reads a segment that is being reused.
bool is_kept_for_saver(Log& log, format::Pair idle) {
  const PeerId saver = idle.high;
  if (saver == 0) return false;
  const Sequence sequence = format::SlotSequenceBits::get(idle.low);
  const format::LogCut& cut = log.header().cut;
  const bool is_squeezed = log.peer().shared().cut.squeezed.load(seq_cst) == saver;  // SYNC(cut)
  return sequence >= value_for(saver, cut.copied) &&
         !(is_squeezed && sequence < value_for(saver, cut.consumed)) &&
         is_saving(log.peer(), saver);
}

void keep_file_for_saver(Log& log) noexcept {
  const auto mark = awaited_mark(log);
  if (!mark) return;
  do_or_end_cut(log, mark->saver, [&] {
    const std::string name = kept_name(log, mark->saver);
    // If the log has lost its name already, whoever took that has come through here.
    link_file(log.peer(), {log.file_name(), log.inode()}, name);
    remove_if_not_kept(log.peer(), name);  // The cut may have ended meanwhile.
  });
}

std::string kept_name(const Log& log, PeerId saver) {
  return (kept_prefix(saver) + hexadecimal(log.header().identity.file)).append(kept_suffix);
}

bool is_kept_name(std::string_view file_name) noexcept {
  return file_name.ends_with(kept_suffix) &&
         file_name.find_first_not_of("0123456789abcdef-") == file_name.size() - kept_suffix.size();
}

void remove_if_not_kept(const peers::Peer& peer, const std::string& file_name) {
  const PeerId saver = saver_of(peer);
  if (!is_saving(peer, saver) || !file_name.starts_with(kept_prefix(saver))) {
    peer.directory().unlink(file_name);
  }
}

// Renamers take turns, so only one writes here. The name commits with its size.
void keep_name_for_saver(Log& log) noexcept {
  const auto mark = awaited_mark(log);
  format::SharedPair& size = log.header().cut.name_size;
  if (!mark || size.low.load(seq_cst) == mark->saver) return;  // SYNC(cut)
  do_or_end_cut(log, mark->saver, [&] {
    try {
      log.back(log.front().name_at_cut, sizeof log.front().name_at_cut);
    } catch (const Error& error) {
      if (error.code() != Errc::stream_deleted) throw;
      return;  // The rename fails too.
    }
    std::ranges::copy(log.name(), log.front().name_at_cut);
    set_once(log, size, mark->saver, log.name().size());
  });
}

std::string name_at_cut(const Log& log, PeerId saver) {
  const format::Pair size = log.header().cut.name_size.load();  // SYNC(cut)
  if (size.low != saver) return log.name();  // No rename had begun when the log was opened.
  if (size.high > limits::stream_name_bytes) log.fail_corrupt("its name is too long");
  return {log.front().name_at_cut, size.high};
}

// Dying before the CAS leaves the entry in both streams of a save that is just beginning.
void note_dead_letter(const Log& log, format::SharedPair& cell) noexcept {
  const format::Pair seen = cell.load();  // SYNC(cell): this and the CAS.
  if (format::Cell::decode(seen).state == format::CellState::acknowledged &&
      saver_of(log.peer()) == 0) {
    cell.replace(seen, {seen.low, format::moved_outside_cut});
  }
}

void squeeze_saver(const peers::Peer& peer) noexcept {
  auto& squeezed = peer.shared().cut.squeezed;  // SYNC(cut)
  const PeerId seen = squeezed.load(seq_cst);
  const PeerId saver = saver_of(peer);
  if (saver != 0 && saver != seen) squeezed.replace(seen, saver, seq_cst);
}

bool take_back_from_saver(Log& log) {
  for (const format::Slot& slot : slots(log)) {
    const format::Pair word = slot.word.load();  // SYNC(cut)
    if (format::slot_state(word.low) == format::SlotState::idle && is_kept_for_saver(log, word)) {
      end_cut(log.peer(), word.high);
      return true;
    }
  }
  return false;
}

// Commits with the CAS. Dying after it leaves the kept files to the next listing.
void end_cut(const peers::Peer& peer, PeerId saver) noexcept {
  if (saver == 0 || !peer.shared().cut.saver.replace(saver, 0, seq_cst)) return;  // SYNC(cut)
  peers::after_commit(peer, [&] {
    for (const std::string& name : peer.directory().names()) {
      if (is_kept_name(name) && name.starts_with(kept_prefix(saver))) peer.directory().unlink(name);
    }
  });
}

}  // namespace shmq::log
