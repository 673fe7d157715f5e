#include "os/notifier.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

// Opens both ends, so that the open never waits and a write never raises SIGPIPE. Negative on
// failure, and for anything but a FIFO.
int open_fifo(const Directory& directory, const char* name) {
  const int descriptor = open_at(directory.descriptor(), name, O_RDWR | O_NONBLOCK | O_NOFOLLOW);
  struct stat status {};
  if (descriptor < 0 || (::fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode))) {
    return descriptor;
  }
  ::close(descriptor);
  errno = EEXIST;
  return -1;
}

// `make` returns a new descriptor, or a negative number with errno set.
template <class Make>
File make_descriptor(const Directory& directory, Make make) {
  const StandardNumbersReserved reserved;
  const int descriptor = make();
  if (descriptor < 0) directory.fail_change(errno, "make a descriptor to watch in");
  return {descriptor, directory.path()};
}

// Zero or an errno value.
int watch(const File& epoll, int operation, const File& source) {
  epoll_event event{EPOLLIN, {}};
  return ::epoll_ctl(epoll.descriptor(), operation, source.descriptor(), &event) == 0 ? 0 : errno;
}

File make_fifo(const Directory& directory, const char* name, const Access& access) {
  Notifier::remove(directory, name);
  File fifo = make_descriptor(directory, [&] {
    return ::mkfifoat(directory.descriptor(), name, 0600) == 0 ? open_fifo(directory, name) : -1;
  });
  apply_access(fifo, access);
  return fifo;
}

// A FIFO that is too full for the byte is readable already.
void write_byte(int descriptor) noexcept {
  [[maybe_unused]] const ssize_t written = ::write(descriptor, "", 1);
}

}  // namespace

Notifier::Notifier(const Directory& directory, const char* name, const Access& access)
    : fifo_(make_fifo(directory, name, access)),
      fifo_inode_(fifo_.status().inode),
      timer_(make_descriptor(directory,
                             [] { return ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); })),
      epoll_(make_descriptor(directory, [] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  for (const File* source : {&fifo_, &timer_}) {
    if (const int error = watch(epoll_, EPOLL_CTL_ADD, *source)) {
      fail_system(error, "make a descriptor to watch in", epoll_.path());
    }
  }
}

// If only some descriptors are lost, the rest cannot be told from the host's own, and so stay open.
Notifier::~Notifier() {
  if (is_intact()) return;
  for (File* file : {&fifo_, &timer_, &epoll_}) file->abandon();
}

// None of the three descriptors has a file position to hold a tag. But the FIFO has an inode of its
// own, only our epoll instance watches that FIFO, and it watches nothing else but our timer.
bool Notifier::is_intact() const noexcept {
  return has_fifo() && watch(epoll_, EPOLL_CTL_MOD, fifo_) == 0 &&
         watch(epoll_, EPOLL_CTL_MOD, timer_) == 0;
}

bool Notifier::has_fifo() const noexcept {
  struct stat status {};
  return ::fstat(fifo_.descriptor(), &status) == 0 && S_ISFIFO(status.st_mode) &&
         Inode{status.st_dev, status.st_ino} == fifo_inode_;
}

void Notifier::reset() const {
  if (!is_intact()) {
    fail(std::errc::bad_file_descriptor,
         "this program has closed a descriptor of a selector of the store " + quote(fifo_.path()) +
             "; make a new selector");
  }
  std::array<char, 256> bytes{};
  while (::read(fifo_.descriptor(), bytes.data(), bytes.size()) == std::ssize(bytes)) {
  }
}

void Notifier::signal_at(Instant deadline) const {
  const itimerspec once{{}, to_timespec(deadline.time_since_epoch())};
  if (::timerfd_settime(timer_.descriptor(), TFD_TIMER_ABSTIME, &once, nullptr) != 0) {
    fail_system(errno, "set a timer for", timer_.path());
  }
}

void Notifier::signal() const noexcept {
  if (has_fifo()) write_byte(fifo_.descriptor());
}

void Notifier::signal(const Directory& directory, const char* name) noexcept {
  best_effort([&] {
    const File fifo(open_fifo(directory, name), {});
    if (fifo.is_open()) write_byte(fifo.descriptor());
  });
}

void Notifier::remove(const Directory& directory, const char* name) noexcept {
  best_effort([&] { ::unlinkat(directory.descriptor(), name, 0); });
}

}  // namespace shmq::os
