#pragma once

#include <cstdint>
#include <memory>

#include <shmq/entry.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

namespace detail {
class ReaderState;
}

/// Reads a stream in order from a position of its own. It neither holds room nor frees any, so a
/// slow reader can be overrun, and Batch::missed() then says by how much; use a Group to lose
/// nothing. One thread at a time. Only read() blocks. Calls throw as a Stream's do.
class SHMQ_API Reader {
 public:
  Reader(Reader&&) noexcept = default;
  Reader& operator=(Reader&&) noexcept = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() = default;

  /// The next entries. Blocks up to `options.block` for the first, then returns an empty batch.
  Batch read(const ReadOptions& options = {});

  /// Moves to `start`. Entries before it do not count as missed; those after it that have gone do.
  void seek(Start start);

  /// Passes over everything but the newest entry. Never moves back to one already read. Returns how
  /// many entries it passed over, including those that had gone, which no read then reports.
  std::uint64_t skip_to_newest();

  /// The ID after which the next read begins; Start::after() resumes there.
  [[nodiscard]] Id position() const noexcept;

 private:
  friend class Stream;
  friend class Selector;
  explicit Reader(std::shared_ptr<detail::ReaderState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ReaderState> state_;
};

}  // namespace shmq
