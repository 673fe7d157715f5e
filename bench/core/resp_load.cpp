#include "core/resp_load.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <charconv>
#include <span>

namespace bench {

RespClient::RespClient(const std::string& socket)
    : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket") {
  sockaddr_un address{AF_UNIX, {}};
  socket.copy(address.sun_path, sizeof address.sun_path - 1);
  checked(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "connect");
}

void RespClient::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const long sent =
        checked(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
}

std::size_t RespClient::skim() {
  static std::array<char, 256 * kib> buffer;
  const std::size_t kept = unfinished_.copy(buffer.data(), buffer.size());
  const long size = checked(::read(socket_.get(), &buffer[kept], buffer.size() - kept), "read");
  if (size == 0) throw std::runtime_error("the server has closed a connection");
  std::string_view bytes(buffer.data(), kept + static_cast<std::size_t>(size));
  std::size_t replies = 0;
  while (!bytes.empty()) {
    std::size_t used = std::min(bytes_to_skip_, bytes.size());
    bytes_to_skip_ -= used;
    if (used == 0) used = take_value(bytes);
    if (used == 0) break;
    bytes.remove_prefix(used);
    if (values_left_ == 0 && bytes_to_skip_ == 0) ++replies;
  }
  unfinished_ = bytes;
  return replies;
}

// Returns how many bytes it has used, which is none if too few have come.
std::size_t RespClient::take_value(std::string_view bytes) {
  constexpr std::size_t longest_id = 41;
  std::size_t used = bytes.find('\n') + 1;
  if (used == 0) return 0;
  long number = 0;
  std::from_chars(&bytes[1], &bytes[used - 1], number);
  if (bytes.front() == '-' || number < 0) {
    throw std::runtime_error("the server answered " + std::string(bytes.substr(0, used - 2)));
  }
  const auto count = static_cast<std::size_t>(number);
  if (bytes.front() == '$' && ids != nullptr && count <= longest_id) {
    if (bytes.size() < used + count + 2) return 0;
    const std::string_view text = bytes.substr(used, count);
    if (text.find('-') != std::string_view::npos) ids->emplace_back(text);
    used += count + 2;
  } else if (bytes.front() == '$') {
    bytes_to_skip_ = count + 2;
  }
  if (bytes.front() == ':') last_integer = number;
  values_left_ = std::max<std::size_t>(values_left_, 1) - 1 + (bytes.front() == '*' ? count : 0);
  return used;
}

void RespClient::run(std::string_view bytes, std::size_t replies) {
  send(bytes);
  while (replies != 0) replies -= skim();
}

void play_all(std::deque<Party>& parties) {
  struct Member {
    RespClient* client;
    std::size_t party;
  };
  const shmq::common::Descriptor poller(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  std::deque<Member> members;
  for (std::size_t party = 0; party < parties.size(); ++party) {
    for (RespClient& client : parties[party].clients) {
      epoll_event event{EPOLLIN, {.ptr = &members.emplace_back(Member{&client, party})}};
      checked(::epoll_ctl(poller.get(), EPOLL_CTL_ADD, client.descriptor(), &event), "epoll_ctl");
    }
  }
  std::vector<std::size_t> awaited;
  std::size_t playing = 0;
  for (const Party& party : parties) playing += awaited.emplace_back(party.play()) != 0 ? 1U : 0U;
  std::array<epoll_event, 128> events{};
  while (playing != 0) {
    const long ready = checked(
        ::epoll_wait(poller.get(), events.data(), events.size(), patience / 1ms), "epoll_wait");
    if (ready == 0) throw std::runtime_error("the server has stopped answering");
    for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(ready))) {
      const auto [client, party] = *static_cast<Member*>(event.data.ptr);
      if ((awaited[party] -= client->skim()) != 0) continue;
      if ((awaited[party] = parties[party].play()) == 0) --playing;
    }
  }
}

}  // namespace bench
