#pragma once

#include "view.hpp"

namespace shmq::python {

struct PyEntry {
  [[nodiscard]] const Entry& get() const noexcept { return hold->entries()[index]; }

  Hold::Ref hold;
  std::size_t index = 0;
};

struct PyBatch {
  PyBatch(Batch batch, std::size_t stream)
      : missed(batch.missed()),
        hold(batch.empty() ? nullptr : Hold::of(std::move(batch), stream)) {}
  explicit PyBatch(const Tail::Page& page)
      : missed(page.missed), hold(Hold::copy_of(page.entries)) {}
  [[nodiscard]] std::span<const Entry> entries() const noexcept {
    return hold ? hold->entries() : std::span<const Entry>();
  }

  std::uint64_t missed;
  Hold::Ref hold;
};

/// An entry that owns its bytes.
inline PyEntry entry_of(std::shared_ptr<const Entry> entry) {
  const std::span<const Entry> one(entry.get(), 1);
  return {Hold::of(std::move(entry), one)};
}

/// A type whose bytes a `memoryview` can show.
struct MemoryView {
  explicit MemoryView(nb::handle buffer) : object(checked(PyMemoryView_FromObject(buffer.ptr()))) {}
  nb::object object;
};

/// A list of `bytes`, one for each entry's payload.
nb::typed<nb::list, nb::bytes> payloads_of(std::span<const Entry> entries);

}  // namespace shmq::python

template <>
struct nanobind::detail::type_caster<shmq::python::MemoryView> {
  static constexpr auto Name = const_name("memoryview");  // NOLINT(readability-identifier-naming)
  static handle from_cpp(const shmq::python::MemoryView& view, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    return view.object.inc_ref();
  }
};
