// Making descriptors in a table that belongs to the host program.
//
// The host may run with its standard streams closed. A file that got one of their numbers would
// receive whatever the host prints, so no descriptor of the library's ever has one.
#pragma once

#include <fcntl.h>
#include <boost/core/noncopyable.hpp>

#include <cstdint>

namespace shmq::os {

/// While it lives, the kernel gives none of the numbers 0, 1 and 2 to a new descriptor. Each that
/// is free gets a placeholder, on which reads and writes fail as they do on a closed descriptor.
///
/// In a process with one thread, the placeholders are closed again at the end. In any other they
/// stay, because another thread may be relying on them to open a file of its own.
class StandardNumbersReserved : boost::noncopyable {
 public:
  StandardNumbersReserved() noexcept;
  /// Leaves errno as it is.
  ~StandardNumbersReserved();

 private:
  unsigned placeholders_ = 0;  // A bit for each number.
};

/// openat(2) with O_CLOEXEC and O_NOCTTY, which never returns a standard stream's number.
int open_at(int base, const char* name, int flags, unsigned mode = 0) noexcept;

/// Tells a descriptor from whatever the host may later put under its number. The library reads and
/// writes only at explicit offsets, so the tag is kept as the descriptor's file position.
/// It is never zero, and is below 2^31.
using DescriptorTag = std::uint32_t;

/// Changes nothing about the descriptor, whoever owns it. Safe in a forked child.
[[nodiscard]] bool has_tag(int descriptor, DescriptorTag tag) noexcept;

}  // namespace shmq::os
