// What most tests need: a private store, child processes, and entries that can prove themselves.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

namespace shmq::test {

using namespace std::chrono_literals;

inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = kib * kib;

/// Longer than anything that works takes, even on a busy machine.
inline constexpr Duration patience = 60s;

/// A fresh directory in /dev/shm, removed with all that is in it.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

class StoreTest : public ::testing::Test {
 protected:
  /// A further attachment, as another process would have.
  [[nodiscard]] Store attach() const { return Store::open(path.native()); }

  ScratchDirectory scratch;
  std::filesystem::path path = scratch.path() / "s";
  Store store = attach();
};

/// A forked process that runs `body`. It fails if that throws or a GoogleTest check in it fails.
/// It is killed when this object or the parent goes.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  Child& operator=(Child&&) = delete;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }
  /// Waits for its end.
  [[nodiscard]] bool succeeds();
  /// SIGKILL, and waits until it is gone.
  void kill() noexcept;
  /// SIGSTOP, and waits until it has stopped.
  void pause() const;
  /// Waits until it has stopped itself with stop_here().
  void await_pause() const;
  void resume() const;
  /// Waits until it is asleep in the kernel on a doorbell.
  void await_sleep() const;

 private:
  pid_t pid_;
};

/// In a child: stops this process until the parent resumes or kills it.
void stop_here();

/// Polls until `condition` holds. False after `patience`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

/// Zeroed objects that forked children share with the parent.
template <class T>
class SharedArray {
 public:
  explicit SharedArray(std::size_t size)
      : items_(static_cast<T*>(::mmap(nullptr, size * sizeof(T), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
               size) {
    if (items_.data() == MAP_FAILED) throw std::bad_alloc();
  }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { ::munmap(items_.data(), items_.size_bytes()); }

  T& operator[](std::size_t index) const { return items_[index]; }
  [[nodiscard]] std::span<T> items() const { return items_; }

 private:
  std::span<T> items_;
};

/// At least 16 bytes, every one of which depends on `key` and `size`.
std::string make_payload(std::uint64_t key, std::size_t size);
/// Empty unless the bytes are exactly what make_payload() gave.
std::optional<std::uint64_t> key_of(std::span<const std::byte> payload);

Id add_keyed(const Stream& stream, std::uint64_t key, std::size_t size = 64,
             const AddOptions& options = {});
/// Adds keys from `first` up until the stream is full, and returns how many.
std::uint64_t fill(const Stream& stream, std::uint64_t first = 0, std::size_t size = 64);

/// Lets a view into a temporary batch be used until the end of the statement.
template <class Views>
const Views& briefly(const Views& batch) {
  return batch;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// Fails the test for an entry that is damaged.
/// The name of the stream's companion that has this suffix, such as ":scheduled".
std::string companion_name(const Store& store, std::string_view stream, std::string_view suffix);

std::vector<std::uint64_t> keys(const Batch& batch);
std::vector<Id> ids(const Batch& batch);
/// `count` numbers from `first` up.
std::vector<std::uint64_t> run_of(std::uint64_t first, std::uint64_t count);

/// Whether `call` throws an Error with this code, whose message holds all of `words`.
::testing::AssertionResult fails_with(Errc code, const std::function<void()>& call,
                                      std::initializer_list<std::string> words = {});

}  // namespace shmq::test
