// An entry whose payload is filled in place. It is an ordinary record: a raw one, or one of fields
// that ends with `payload_field`. Only its place in the segment is special, so readers need not
// know of frames. Its commit, and what a death leaves, are those of any writing::UncommittedAppend.
#pragma once

#include "writing/append.hpp"

namespace shmq::frames {

class Frame {
 public:
  /// Throws if the log can never take such a frame.
  Frame(Log& log, std::span<const Field> fields, std::size_t size, std::size_t align);

  /// Takes room, and writes the constructor's `fields` there. False if the log is full.
  bool place(std::span<const Field> fields);
  /// `size` is at most the payload's.
  void shrink(std::uint32_t size) noexcept;
  /// A commit can move it.
  [[nodiscard]] std::span<std::byte> payload() const noexcept {
    return {append_.body() + start_, size_};
  }

  [[nodiscard]] writing::UncommittedAppend& append() noexcept { return append_; }
  [[nodiscard]] bool is_ours() const noexcept { return append_.is_ours(); }

 private:
  std::uint32_t start_;             // Of the payload in the body. Zero for a raw one.
  std::uint32_t length_start_ = 0;  // Of the payload's length, which ends at `start_`.
  std::uint32_t size_;
  std::uint32_t flags_;
  writing::UncommittedAppend append_;
};

/// Adds a copy of an entry that was a frame.
writing::Outcome append_aligned(Log& log, const Message& message, std::size_t align,
                                const AddOptions& options);

}  // namespace shmq::frames
