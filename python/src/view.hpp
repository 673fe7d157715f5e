// The memory behind an array or a `memoryview` of an entry.
//
// A read-only flag protects nothing, because `ufunc.at`, ctypes and PyTorch ignore it, and memory
// that is really read-only would make them crash. So each view has memory of its own: a copy if it
// is short, and otherwise a copy-on-write mapping. A stray write changes only that view.
#pragma once

#include "convert.hpp"
#include "hold.hpp"

namespace shmq::python {

/// Lends bytes to `memoryview` and NumPy, and keeps them in place.
struct View {
  /// Of `bytes`, which belong to an entry of `hold` that has this alignment.
  static View of(std::string_view bytes, const Hold::Ref& hold, std::size_t alignment);

  std::span<const std::byte> bytes;
  Hold::Ref hold{};
  std::shared_ptr<std::byte> mapping{};
  nb::object copy{};
  Hold::Ref former{};        ///< Keeps a mapping into which older borrowers may still point.
  bool is_writable = false;  ///< Only a reservation's bytes are.
};

/// An object whose read-only buffer is as View::of() gives it.
nb::object buffer_of(std::string_view bytes, const Hold::Ref& hold, std::size_t alignment);

void bind_view(nb::module_& module);

}  // namespace shmq::python
