#include "core/team.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <string_view>
#include <thread>

#include "core/floor.hpp"
#include "core/loops.hpp"

namespace bench {
namespace {

// A member answers with `done`, or with the text of its error.
constexpr std::string_view go = "go";
constexpr std::string_view dismissed = "dismissed";
constexpr std::string_view done = "done";

void tell(int socket, std::string_view text) {
  send(socket, text.data(), text.size(), MSG_NOSIGNAL);
}

std::string hear(int socket) {
  std::array<char, kib> text{};
  const ssize_t size = recv(socket, text.data(), text.size(), 0);
  if (size <= 0) return "a benchmark process died";
  return {text.data(), static_cast<std::size_t>(size)};
}

void probe(Duplex<Floor>& floor, std::size_t index, float& result) {
  if (index != 0) return floor.echo();
  std::array<float, 256> samples{};
  const std::size_t count = floor.lead(2ms, samples);
  result = static_cast<float>(median(std::span(samples).first(count)));
}

}  // namespace

struct Team::Board {
  Floor there{{}};
  Floor back{{}};
  Probes probes;
  Duration length{};
  Time start;
  std::atomic<std::uint32_t> rounds_started{0};
  alignas(line_pair) std::atomic<std::size_t> turns_finished{0};
  alignas(line_pair) std::size_t sample_count = 0;
  double value = 0;
  std::array<float, 32 * kib> samples{};
};

struct Team::Member {
  explicit Member(const std::function<void(int socket)>& body)
      : process([&] {
          try {
            body(sockets.second());
          } catch (const std::exception& error) {
            tell(sockets.second(), error.what());
          }
        }) {
    sockets.close_second();
  }

  SocketPair sockets{SOCK_SEQPACKET};
  Process process;
};

Team::Team(std::size_t size, const Body& body) : size_(size), board_(share<Board>()) {
  for (std::size_t index = 0; index < size; ++index) {
    // In reverse, so that the two who spin are the last to be woken.
    members_.emplace_front([&](int socket) {
      pin_to_side(index);
      body(index, [&](const Play& play_round) { serve(index, socket, play_round); });
    });
  }
  await_reports();
}

Team::~Team() {
  for (const Member& member : members_) tell(member.sockets.first(), dismissed);
  const Time deadline = Clock::now() + 5s;
  for (Member& member : members_) member.process.ends_by(deadline);
}

Round Team::play(Duration length) {
  board_->length = length;
  for (const Member& member : members_) tell(member.sockets.first(), go);
  await_reports();

  const auto samples = std::span(board_->samples).first(board_->sample_count);
  std::ranges::sort(samples);
  return {.value = samples.empty() ? board_->value : quantile(samples, 0.5),
          .samples = {samples.begin(), samples.end()},
          .probes = board_->probes};
}

void Team::serve(std::size_t index, int socket, const Play& play_round) {
  Board& board = *board_;
  const bool probes = index < 2;
  Duplex<Floor> floor(board.there, board.back, {}, index);
  if (probes) board.samples.fill(0);  // Takes the page faults now.

  tell(socket, done);
  for (std::uint32_t round = 1; hear(socket) == go; ++round) {
    if (probes) probe(floor, index, board.probes.before);
    if (index == 0) {
      board.start = Clock::now();
      board.rounds_started = round;
      if (size_ > 2) futex_wake(board.rounds_started, INT_MAX);
    }
    while (board.rounds_started != round) {
      if (!probes) futex_wait(board.rounds_started, round - 1);
    }

    play_round({board.start, board.length, board.samples, board.sample_count, board.value});

    ++board.turns_finished;
    while (probes && board.turns_finished != round * size_) {
      size_ > 2 ? std::this_thread::sleep_for(1ms) : std::this_thread::yield();
    }
    if (probes) probe(floor, index, board.probes.after);
    tell(socket, done);
  }
}

void Team::await_reports() {
  std::vector<pollfd> silent;
  for (const Member& member : members_) silent.push_back({member.sockets.first(), POLLIN, 0});
  while (!silent.empty()) {
    const int ready = poll(silent.data(), silent.size(), patience / 1ms);
    throw_if_interrupted();
    if (checked(ready, "poll") == 0) throw std::runtime_error("a benchmark process hangs");
    std::erase_if(silent, [](const pollfd& member) {
      if (member.revents == 0) return false;
      const std::string report = hear(member.fd);
      if (report != done) throw std::runtime_error(report);
      return true;
    });
  }
}

}  // namespace bench
