#include "hold.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <system_error>

namespace shmq::python {
namespace {

constexpr std::size_t most_movable = 64;
constexpr std::size_t most_bytes_to_move = std::size_t{256} << 10;

struct Bequest {
  std::array<int, 2> pipe{-1, -1};  // Only children keep the end for writing.
  std::vector<Hold::Ref> holds;
};

struct Holds {
  boost::intrusive::list<Hold> movable;  // Oldest first.
  boost::intrusive::list<Hold> fixed;
  std::vector<Bequest> bequests;
  std::chrono::steady_clock::time_point next_review;
};

// Never destroyed, since objects can outlive the interpreter.
Holds& holds() {
  static auto* const all = new Holds;
  return *all;
}

std::size_t bytes_for(std::span<const Entry> entries) noexcept {
  std::size_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.encoded().size() + entry.alignment();
  return bytes;
}

void review_bequests() {
  const auto now = std::chrono::steady_clock::now();
  if (now < holds().next_review) return;
  holds().next_review = now + std::chrono::milliseconds(10);
  release_holds_of_exited_children();
}

}  // namespace

void release_holds_of_exited_children() {
  std::erase_if(holds().bequests, [](const Bequest& bequest) {
    pollfd end{.fd = bequest.pipe[0], .events = 0, .revents = 0};
    if (::poll(&end, 1, 0) != 1) return false;
    if ((end.revents & POLLHUP) != 0) ::close(end.fd);
    return true;
  });
}

Hold::Ref Hold::of(Batch batch, std::size_t stream) {
  Ref hold(new Hold);
  hold->batch_ = std::move(batch);
  hold->entries_ = {hold->batch_.begin(), hold->batch_.end()};
  hold->stream_ = stream;
  return hold->enlist();
}

Hold::Ref Hold::of(std::shared_ptr<const void> owner, std::span<const Entry> entries) {
  Ref hold(new Hold);
  hold->owner_ = std::move(owner);
  hold->entries_ = entries;
  hold->enlist();
  if (entries.empty()) hold->fix();
  return hold;
}

Hold::Ref Hold::of(const std::shared_ptr<const KeptEntry>& kept) {
  Ref hold = of(kept, {&kept->entry, 1});
  hold->source_ = &kept->batch;
  return hold;
}

Hold::Ref Hold::copy_of(std::span<const Entry> entries) {
  Ref hold(new Hold);
  hold->entries_ = entries;
  hold->copy_entries();
  return hold;
}

Hold::Ref Hold::enlist() {
  Holds& all = holds();
  all.movable.push_back(*this);
  if (all.movable.size() > most_movable) all.movable.front().move_to_private_memory();
  if (!all.bequests.empty()) review_bequests();
  return this;
}

Hold::~Hold() {
  auto& list = is_fixed_ ? holds().fixed : holds().movable;
  if (is_linked()) list.erase(list.iterator_to(*this));
}

void Hold::fix() noexcept {
  if (std::exchange(is_fixed_, true) || !is_linked()) return;
  holds().fixed.splice(holds().fixed.end(), holds().movable, holds().movable.iterator_to(*this));
}

void Hold::move_to_private_memory() {
  if (bytes_for(entries_) > most_bytes_to_move) return fix();
  copy_entries();
  holds().movable.erase(holds().movable.iterator_to(*this));
}

void Hold::copy_entries() {
  struct Copy {
    std::vector<std::byte> bytes;
    std::vector<Entry> entries;
  };
  const auto copy = std::make_shared<Copy>(Copy{std::vector<std::byte>(bytes_for(entries_)), {}});
  std::byte* next = copy->bytes.data();
  for (const Entry& entry : entries_) {
    const std::span<const std::byte> from = entry.encoded();
    next +=
        (reinterpret_cast<std::uintptr_t>(from.data()) - reinterpret_cast<std::uintptr_t>(next)) %
        entry.alignment();
    copy->entries.emplace_back(entry.id(), entry.kind(), std::span(next, from.size()),
                               entry.deliveries(), entry.alignment_class());
    next = std::ranges::copy(from, next).out;
  }
  entries_ = copy->entries;
  owner_ = copy;
  batch_ = {};
  source_ = &batch_;
}

void move_holds_to_private_memory() {
  while (!holds().movable.empty()) holds().movable.front().move_to_private_memory();
}

void keep_holds_before_fork() {
  Holds& all = holds();
  review_bequests();
  move_holds_to_private_memory();
  if (all.fixed.empty()) return;
  Bequest bequest;
  for (Hold& hold : all.fixed) bequest.holds.emplace_back(&hold);
  if (::pipe2(bequest.pipe.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot keep views for a child");
  all.bequests.push_back(std::move(bequest));
}

void after_fork_in_parent() noexcept {
  for (Bequest& bequest : holds().bequests) {
    if (bequest.pipe[1] >= 0) ::close(std::exchange(bequest.pipe[1], -1));
  }
}

void after_fork_in_child() noexcept {
  for (const Bequest& bequest : holds().bequests) ::close(bequest.pipe[0]);
  holds().bequests.clear();
}

}  // namespace shmq::python
