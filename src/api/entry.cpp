#include <shmq/entry.hpp>

#include "api/batch_buffer.hpp"
#include "format/fields.hpp"
#include "os/failure.hpp"

namespace shmq {

Entry::Iterator& Entry::Iterator::operator++() {
  done_ = rest_.empty();
  if (done_) return *this;
  const auto name = format::decode(rest_);
  const auto value = format::decode(rest_);
  if (!name || !value) {
    os::fail(Errc::corrupt, "an entry's fields are corrupt; trim it away, or delete the stream");
  }
  field_ = {*name, *value};
  return *this;
}

Entry::Iterator Entry::begin() const {
  Iterator first;
  first.rest_ = {reinterpret_cast<const char*>(body_), size_};
  if (!is_raw()) return ++first;
  first.field_ = {payload_field, first.rest_};
  first.rest_.remove_prefix(size_);
  first.done_ = false;
  return first;
}

std::optional<std::string_view> Entry::find(std::string_view name) const {
  for (const Field& field : *this) {
    if (field.name == name) return field.value;
  }
  return std::nullopt;
}

std::string_view Entry::operator[](std::string_view name) const {
  if (const auto value = find(name)) return *value;
  os::fail(Errc::no_such_field,
           "entry " + to_string(id_) + (is_trimmed() ? " has been trimmed, and so" : "") +
               " has no field " + os::quote(name) + "; use find() for a field that may be missing");
}

void Entry::fail_as(std::size_t size, std::size_t align) const {
  const std::string subject = "the payload of entry " + to_string(id_);
  if (payload().size() != size) {
    os::fail(Errc::wrong_type, subject + " has " + std::to_string(payload().size()) +
                                   " bytes, but the type to read has " + std::to_string(size));
  }
  os::fail(Errc::wrong_type, subject + " is not aligned to " + std::to_string(align) +
                                 " bytes, as the type to read must be; copy it out with memcpy");
}

std::shared_ptr<std::byte> Batch::map_private(std::span<const std::byte> bytes) const noexcept {
  std::shared_ptr<std::byte> mapped;
  if (!empty() && !bytes.empty())
    os::best_effort([&] { mapped = detail::BatchBuffer::log_of(*this).map_private(bytes); });
  return mapped;
}

void Batch::give_back() noexcept {
  buffer_->pin().drop();
  buffer_->release();
}

}  // namespace shmq
