#include "log/cut.hpp"

#include "log/segment_table.hpp"

namespace shmq::log {
namespace {

// A word of a log's mark, or zero unless it was set for this saver.
std::uint64_t value_for(PeerId saver, const format::SharedPair& word) noexcept {
  const format::Pair seen = word.load();  // SYNC(cut)
  return seen.low == saver ? seen.high : 0;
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
  format::StreamHeader& header = log.header();  // SYNC(cut): every access here.
  format::LogCut& cut = header.cut;
  const bool is_list = header.identity.kind == FileKind::list;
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

}  // namespace

void set_once(const Log& log, format::SharedPair& word, PeerId saver, std::uint64_t value) {
  for (;;) {
    const format::Pair seen = word.load_halves();  // SYNC(cut): this and the CAS.
    if (seen.low == saver || saver_of(log.peer()) != saver) return;
    if (word.replace(seen, {saver, value})) return;
  }
}

bool is_saving(const peers::Peer& peer, PeerId saver) {
  if (saver == 0 || saver_of(peer) != saver) return false;
  if (peer.is_alive(saver)) return true;
  end_cut(peer, saver);
  return false;
}

void write_cut_mark(Log& log) noexcept {
  const PeerId saver = saver_of(log.peer());
  do_or_end_cut(log, saver, [&] { write_mark(log, saver); });
}

std::optional<CutMark> awaited_mark(Log& log) noexcept {
  const PeerId saver = saver_of(log.peer());
  if (saver == 0 || !format::is_key(log.kind())) return std::nullopt;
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

// Once false, it stays so. The saver pins the segment and then calls this; a writer that acquires
// the slot calls this and then looks for pins. So the saver never reads a segment being reused.
bool is_kept_for_saver(Log& log, format::Pair idle) {
  const PeerId saver = idle.high;
  if (saver == 0) return false;
  const Sequence sequence = format::SlotSequenceBits::get(idle.low);
  const format::LogCut& cut = log.header().cut;
  const bool is_short_of_space =
      log.peer().shared().cut.short_of_space.load(seq_cst) == saver;  // SYNC(cut)
  return sequence >= value_for(saver, cut.copied) &&
         !(is_short_of_space && sequence < value_for(saver, cut.consumed)) &&
         is_saving(log.peer(), saver);
}

void tell_saver_of_shortage(const peers::Peer& peer) noexcept {
  auto& short_of_space = peer.shared().cut.short_of_space;  // SYNC(cut)
  const PeerId seen = short_of_space.load(seq_cst);
  const PeerId saver = saver_of(peer);
  if (saver != 0 && saver != seen) short_of_space.replace(seen, saver, seq_cst);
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
  peer.after_commit([&] {
    for (const std::string& name : peer.directory().names()) {
      if (format::role_of(name) == format::Role::kept && format::peer_in_name(name) == saver)
        peer.directory().unlink(name);
    }
  });
}

}  // namespace shmq::log
