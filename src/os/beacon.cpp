#include "os/beacon.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

// On the stack, since an add may need it.
std::array<char, 24> fifo_name(std::uint32_t number) noexcept {
  std::array<char, 24> name{};
  static_cast<void>(std::snprintf(name.data(), name.size(), "doorbell-%u", number));
  return name;
}

// Both ends, so that the open never waits and a write never raises SIGPIPE. Negative on failure,
// and for anything but a FIFO.
int open_fifo(const Directory& directory, std::uint32_t number) noexcept {
  const int descriptor = ::openat(directory.descriptor(), fifo_name(number).data(),
                                  O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
  struct stat status {};
  if (descriptor < 0 || (::fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode))) {
    return descriptor;
  }
  ::close(descriptor);
  errno = EEXIST;
  return -1;
}

File for_beacon(int descriptor, const Directory& directory) {
  if (descriptor < 0) directory.fail_change(errno, "make a descriptor to watch in");
  return {descriptor, directory.path()};
}

File make_fifo(const Directory& directory, std::uint32_t number, const Access& access) {
  Beacon::remove(directory, number);
  const bool made = ::mkfifoat(directory.descriptor(), fifo_name(number).data(), 0600) == 0;
  File fifo = for_beacon(made ? open_fifo(directory, number) : -1, directory);
  apply_access(fifo, access);
  return fifo;
}

// A FIFO that is too full for it is readable already.
void write_byte(int descriptor) noexcept {
  [[maybe_unused]] const ssize_t written = ::write(descriptor, "", 1);
}

}  // namespace

Beacon::Beacon(const Directory& directory, std::uint32_t number, const Access& access)
    : fifo_(make_fifo(directory, number, access)),
      timer_(for_beacon(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), directory)),
      epoll_(for_beacon(::epoll_create1(EPOLL_CLOEXEC), directory)) {
  for (const File* source : {&fifo_, &timer_}) {
    epoll_event event{EPOLLIN, {}};
    if (::epoll_ctl(descriptor(), EPOLL_CTL_ADD, source->descriptor(), &event) != 0) {
      fail_system(errno, "make a descriptor to watch in", epoll_.path());
    }
  }
}

void Beacon::put_out() const {
  std::array<char, 256> bytes{};
  while (::read(fifo_.descriptor(), bytes.data(), bytes.size()) == std::ssize(bytes)) {
  }
}

void Beacon::light_at(Instant deadline) const {
  const itimerspec once{{}, to_timespec(deadline.time_since_epoch())};
  if (::timerfd_settime(timer_.descriptor(), TFD_TIMER_ABSTIME, &once, nullptr) != 0) {
    fail_system(errno, "set a timer for", timer_.path());
  }
}

void Beacon::light() const noexcept { write_byte(fifo_.descriptor()); }

void Beacon::light(const Directory& directory, std::uint32_t number) noexcept {
  const File fifo(open_fifo(directory, number), {});
  if (fifo.descriptor() >= 0) write_byte(fifo.descriptor());
}

void Beacon::remove(const Directory& directory, std::uint32_t number) noexcept {
  ::unlinkat(directory.descriptor(), fifo_name(number).data(), 0);
}

}  // namespace shmq::os
