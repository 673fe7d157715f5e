// What the observer's views are called, and what they mean, in words and pictures.
#pragma once

#include <string>
#include <string_view>

#include <shmq/observer.hpp>

namespace shmq::inspect {

std::string_view word_for(KeyType type);
std::string_view word_for(Policy policy);
std::string_view word_for(ConsumerView::State state);
std::string_view word_for(SegmentView::State state);
std::string_view word_for(Refusal refusal);
std::string word_for(const SyncPolicy& policy);

/// One word: ok, overrun, full, blocked, pinned, no_space, unrecovered or unreadable.
std::string_view state_of(const KeyView& key);
std::string mode_text(unsigned mode);

std::chrono::milliseconds age_of(Time time);
/// Since the time in an entry's ID, which is when it was added unless the writer chose the ID.
std::chrono::milliseconds age_of(Id id);
/// The share of its capacity, with the allowance for stranded segments, that an add could not
/// recycle, from 0 to 100.
unsigned fill_percent(const KeyView& key);
/// Dead consumers that hold entries, which nobody else gets until they are claimed.
std::uint64_t count_dead_holders(const GroupView& group);

/// Why adds fail, with who is to blame, and what to do about it. Both are whole sentences.
struct Explanation {
  std::string problem;
  std::string remedy;
};
/// For a key that has a refusal.
Explanation explain_refusal(const KeyView& key);
/// What a group has lost or given up on, as a clause: "missed 3 entries". Empty for nothing.
std::string explain_losses(const GroupView& group);
/// Sentences on what holds the room, and how to free it. For a sound stream or list.
std::string explain_room(const KeyView& key);
/// What is wrong with a key that is not sound.
std::string explain_condition(const KeyView& key);

/// The segments from oldest to newest, to scale, in `width` characters with the brackets.
std::string ring_picture(const KeyView& key, std::size_t width);
std::string ring_legend(const KeyView& key);

}  // namespace shmq::inspect
