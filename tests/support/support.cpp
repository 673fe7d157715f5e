#include "support/support.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream>
#include <numeric>
#include <thread>

namespace shmq::test {

ScratchDirectory::ScratchDirectory() {
  std::string pattern = "/dev/shm/shmq-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  path_ = pattern;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

namespace {

pid_t fork_to_run(const std::function<void()>& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid > 0) return pid;

  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  int status = 1;
  try {
    body();
    status = ::testing::Test::HasFailure() ? 1 : 0;
  } catch (const std::exception& error) {
    std::cerr << "a child threw: " << error.what() << '\n';
  }
  static_cast<void>(std::fflush(nullptr));
  ::_exit(status);
}

int wait_for(pid_t pid, int flags) noexcept {
  int status = 0;
  while (::waitpid(pid, &status, flags) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

Child::Child(const std::function<void()>& body) : pid_(fork_to_run(body)) {}

bool Child::succeeds() { return wait_for(std::exchange(pid_, 0), 0) == 0; }

void Child::kill() noexcept {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  wait_for(std::exchange(pid_, 0), 0);
}

void Child::pause() const {
  ::kill(pid_, SIGSTOP);
  await_pause();
}

void Child::await_pause() const {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT);
  if (info.si_code != CLD_STOPPED) throw std::runtime_error("a child ended instead of stopping");
  wait_for(pid_, WUNTRACED);
}

void Child::resume() const { ::kill(pid_, SIGCONT); }

void Child::await_sleep() const {
  const bool asleep = eventually([this] {
    std::string channel;
    std::ifstream("/proc/" + std::to_string(pid_) + "/wchan") >> channel;
    return channel.find("futex") != std::string::npos;
  });
  if (!asleep) throw std::runtime_error("a child never went to sleep");
}

void stop_here() { ::kill(::getpid(), SIGSTOP); }

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

std::string make_payload(std::uint64_t key, std::size_t size) {
  std::string payload(std::max<std::size_t>(size, 16), '\0');
  std::uint64_t word = key;
  for (std::size_t at = 0; at < payload.size(); at += sizeof word) {
    std::memcpy(&payload[at], &word, std::min(sizeof word, payload.size() - at));
    word = (word ^ payload.size()) * 0x9e3779b97f4a7c15 + 1;
  }
  return payload;
}

std::optional<std::uint64_t> key_of(std::span<const std::byte> payload) {
  std::uint64_t key = 0;
  if (payload.size() < 16) return std::nullopt;
  std::memcpy(&key, payload.data(), sizeof key);
  const std::string expected = make_payload(key, payload.size());
  if (std::memcmp(expected.data(), payload.data(), payload.size()) != 0) return std::nullopt;
  return key;
}

Id add_keyed(const Stream& stream, std::uint64_t key, std::size_t size, const AddOptions& options) {
  return stream.add(Message::raw(make_payload(key, size)), options);
}

std::uint64_t fill(const Stream& stream, std::uint64_t first, std::size_t size) {
  for (std::uint64_t count = 0;; ++count) {
    const auto result = stream.try_add(Message::raw(make_payload(first + count, size)));
    if (result) continue;
    EXPECT_EQ(result.error, Errc::full);
    return count;
  }
}

std::string companion_name(const Store& store, std::string_view stream, std::string_view suffix) {
  const auto view = Observer::open(store.path().native()).key(stream, Detail::sizes);
  return std::string(view.value().companion_prefix).append(suffix);
}

std::vector<std::uint64_t> keys(const Batch& batch) {
  std::vector<std::uint64_t> found;
  for (const Entry& entry : batch) {
    const auto key = key_of(entry.payload());
    EXPECT_TRUE(key) << "entry " << entry.id() << " is damaged";
    found.push_back(key.value_or(UINT64_MAX));
  }
  return found;
}

std::vector<Id> ids(const Batch& batch) {
  std::vector<Id> found;
  for (const Entry& entry : batch) found.push_back(entry.id());
  return found;
}

std::vector<std::uint64_t> run_of(std::uint64_t first, std::uint64_t count) {
  std::vector<std::uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

::testing::AssertionResult fails_with(Errc code, const std::function<void()>& call,
                                      std::initializer_list<std::string> words) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() != code) return ::testing::AssertionFailure() << "another error: " << message;
    for (const std::string& word : words) {
      if (message.find(word) == std::string::npos) {
        return ::testing::AssertionFailure() << "no \"" << word << "\" in: " << message;
      }
    }
    return ::testing::AssertionSuccess() << message;
  }
  return ::testing::AssertionFailure() << "it did not throw";
}

}  // namespace shmq::test
