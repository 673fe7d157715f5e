#include "frames/frame.hpp"

#include <algorithm>
#include <bit>

namespace shmq::frames {
namespace {

std::uint32_t alignment_class(std::size_t align) {
  if (!std::has_single_bit(align) || align > format::page_bytes) {
    os::fail(Errc::invalid_argument,
             "an alignment must be a power of two up to 4096, not " + std::to_string(align));
  }
  std::uint32_t found = 0;
  while (format::alignment_of(found) < align) ++found;
  return found;
}

std::uint32_t checked_start(const Log& log, std::span<const Field> fields, std::size_t size) {
  if (std::ranges::find(fields, payload_field, &Field::name) != fields.end()) {
    os::fail(Errc::invalid_argument,
             "the reserved bytes become the field \"payload\", so name your own field otherwise");
  }
  if (size > log::entry_limit(log)) writing::fail_size(log, size, 1);
  const std::uint64_t start = fields.empty() ? 0 : format::payload_start(fields, size);
  if (start + size > log::entry_limit(log)) writing::fail_size(log, start + size, 1);
  return static_cast<std::uint32_t>(start);
}

}  // namespace

Frame::Frame(Log& log, std::span<const Field> fields, std::size_t size, std::size_t align)
    : start_(checked_start(log, fields, size)),
      size_(static_cast<std::uint32_t>(size)),
      flags_(static_cast<std::uint32_t>(format::RecordAlignment::put(alignment_class(align))) |
             (fields.empty() ? format::record_is_raw : 0)),
      append_(log, 1, format::record_bytes(start_ + size_)) {
  append_.make_frame(start_, format::RecordAlignment::get32(flags_));
}

bool Frame::place(std::span<const Field> fields) {
  if (!writing::with_space(append_.log(), [&] { return append_.place(); })) return false;
  if (start_ != 0) {
    const std::span length = format::encode_head(fields, size_, {append_.body(), start_});
    length_start_ = start_ - static_cast<std::uint32_t>(length.size());
  }
  append_.size_body(start_ + size_, flags_);
  return true;
}

void Frame::shrink(std::uint32_t size) noexcept {
  size_ = size;
  if (start_ != 0)
    format::encode_padded_length(size, {append_.body() + length_start_, start_ - length_start_});
  append_.size_body(start_ + size_, flags_);
}

writing::Outcome append_aligned(Log& log, const Message& message, std::size_t align,
                                const AddOptions& options) {
  std::span<const Field> fields = message.fields();
  std::span<const std::byte> payload = message.payload();
  if (!message.is_raw()) {
    if (format::padded_start(fields) == 0)  // Damage has given it an alignment.
      return writing::append_anywhere(log, {&message, 1}, options, 0);
    payload = std::as_bytes(std::span(fields.back().value));
    fields = fields.first(fields.size() - 1);
  }
  Frame frame(log, fields, payload.size(), align);
  if (!frame.place(fields)) return {{}, writing::Status::full};
  std::ranges::copy(payload, frame.payload().begin());
  return frame.append().commit(options, 0);
}

}  // namespace shmq::frames
