#include "os/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace shmq::os {
namespace {

constexpr int first_ordinary_number = STDERR_FILENO + 1;

// A placeholder counts as closed here too.
bool is_a_standard_stream_closed() noexcept {
  std::array<pollfd, first_ordinary_number> streams{{{0, 0, 0}, {1, 0, 0}, {2, 0, 0}}};
  return ::poll(streams.data(), streams.size(), 0) < 0 ||
         std::ranges::any_of(streams, [](pollfd one) { return (one.revents & POLLNVAL) != 0; });
}

}  // namespace

StandardNumbersReserved::StandardNumbersReserved() noexcept {
  if (!is_a_standard_stream_closed()) return;
  for (;;) {
    const int number = ::open("/", O_PATH | O_CLOEXEC);
    if (number >= first_ordinary_number) ::close(number);
    if (number < 0 || number >= first_ordinary_number) return;
    placeholders_ |= 1U << number;
  }
}

StandardNumbersReserved::~StandardNumbersReserved() {
  if (__libc_single_threaded == 0) return;
  const int error = errno;
  for (int number = 0; number < first_ordinary_number; ++number) {
    if ((placeholders_ >> number & 1) != 0) ::close(number);
  }
  errno = error;
}

int open_at(int base, const char* name, int flags, unsigned mode) noexcept {
  const StandardNumbersReserved reserved;
  const int descriptor = ::openat(base, name, flags | O_CLOEXEC | O_NOCTTY, mode);
  if (descriptor < 0 || descriptor >= first_ordinary_number) return descriptor;
  // Another thread has closed a standard stream since the numbers were reserved.
  const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, first_ordinary_number);
  ::close(descriptor);
  return moved;
}

bool has_tag(int descriptor, DescriptorTag tag) noexcept {
  return ::lseek(descriptor, 0, SEEK_CUR) == off_t{tag};
}

}  // namespace shmq::os
