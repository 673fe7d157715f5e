#include "gateway/fixture.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace shmq::test {
namespace {

std::string content_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

std::uint64_t number_after(const std::string& text, const std::string& label) {
  const std::size_t at = text.find('\n' + label + ':');
  if (at == std::string::npos) throw std::runtime_error("no " + label + " in " + text);
  return std::stoull(text.substr(at + label.size() + 2));
}

[[noreturn]] void execute(Words command, Words environment, const std::filesystem::path& log) {
  const int file = ::open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  ::dup2(file, STDOUT_FILENO);
  ::dup2(file, STDERR_FILENO);
  ::unsetenv("SHMQ_SERVE_PASSWORD");
  for (std::string& setting : environment) ::putenv(setting.data());
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execvp(arguments[0], arguments.data());
  throw std::system_error(errno, std::generic_category(), command[0]);
}

template <class Address>
int connect_to(const Address& address, int family) {
  const int socket = ::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const timeval limit{patience / 1s, 0};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw std::system_error(errno, std::generic_category(), "connect");
  }
  return socket;
}

int connect_to(const std::string& place) {
  if (place.starts_with('/')) {
    sockaddr_un address{AF_UNIX, {}};
    place.copy(address.sun_path, sizeof(address.sun_path) - 1);
    return connect_to(address, AF_UNIX);
  }
  const auto port = static_cast<std::uint16_t>(std::stoul(place.substr(place.rfind(':') + 1)));
  if (place.starts_with('[')) {
    sockaddr_in6 address{AF_INET6, htons(port), 0, {}, 0};
    ::inet_pton(AF_INET6, place.substr(1, place.find(']') - 1).c_str(), &address.sin6_addr);
    return connect_to(address, AF_INET6);
  }
  return connect_to(sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}, AF_INET);
}

}  // namespace

std::string encode(const Words& words) {
  std::string bytes = '*' + std::to_string(words.size()) + "\r\n";
  for (const std::string& word : words) {
    bytes += '$' + std::to_string(word.size()) + "\r\n" + word + "\r\n";
  }
  return bytes;
}

std::string repeat(const std::string& text, std::size_t times) {
  std::string all;
  for (; times > 0; --times) all += text;
  return all;
}

Wire::Wire(const std::string& place) : socket_(connect_to(place)) {}

bool Wire::send(const std::string& bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

std::string Wire::receive() {
  std::string text;
  std::size_t at = 0;
  if (!take_value(at, text)) return buffer_.empty() ? "closed" : "closed within a reply";
  buffer_.erase(0, at);
  return text;
}

std::string Wire::ask(const std::string& line) {
  send(line + "\r\n");
  return receive();
}

std::string Wire::call(const Words& words) {
  send(encode(words));
  return receive();
}

bool Wire::is_silent() const {
  pollfd watched{socket_, POLLIN, 0};
  return buffer_.empty() && ::poll(&watched, 1, 0) == 0;
}

void Wire::shut_down(int direction) const { ::shutdown(socket_, direction); }

void Wire::close() {
  if (socket_ >= 0) ::close(std::exchange(socket_, -1));
}

bool Wire::fill(std::size_t size) {
  while (buffer_.size() < size) {
    std::string bytes(std::max<std::size_t>(size - buffer_.size(), 4096), '\0');
    const ssize_t count = ::read(socket_, bytes.data(), bytes.size());
    if (count < 0 && errno == EAGAIN) throw std::runtime_error("no reply came");
    if (count <= 0) return false;
    buffer_.append(bytes, 0, static_cast<std::size_t>(count));
  }
  return true;
}

bool Wire::take_value(std::size_t& at, std::string& text) {
  while (buffer_.find("\r\n", at) == std::string::npos) {
    if (!fill(buffer_.size() + 1)) return false;
  }
  const std::string line = buffer_.substr(at, buffer_.find("\r\n", at) - at);
  at += line.size() + 2;
  text += (text.empty() ? "" : " ") + line;
  if (line.find_first_of("$*%>") != 0 || line[1] == '-') return true;
  const std::size_t count = std::stoull(line.substr(1));
  if (line[0] == '$') {
    if (!fill(at + count + 2)) return false;
    text += ' ' + buffer_.substr(at, count);
    at += count + 2;
    return true;
  }
  for (std::size_t left = line[0] == '%' ? 2 * count : count; left > 0; --left) {
    if (!take_value(at, text)) return false;
  }
  return true;
}

Program::Program(const Words& command, const Words& environment)
    : process([&] { execute(command, environment, folder_.path() / "log"); }) {}

std::string Program::output() const { return content_of(folder_.path() / "log"); }

bool Program::has_ended() const {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(process.pid()), &info, WEXITED | WNOHANG | WNOWAIT);
  return info.si_pid != 0;
}

Words Gateway::command_line(const Words& options) const {
  Words command{SHMQ_CLI, "--store", path, "serve"};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

void Gateway::start(const Words& options, const Words& environment) {
  observer_.reset();
  gateway.emplace(command_line(options), environment);
  const std::string sign = "listening on ";
  std::string said;
  const auto listens = [&] {
    said = gateway->output();
    return said.find(sign) != std::string::npos && said.ends_with('\n');
  };
  if (!eventually([&] { return listens() || gateway->has_ended(); }) || !listens()) {
    throw std::runtime_error("the gateway did not start: " + said);
  }
  said.erase(0, said.find(sign) + sign.size());
  place = said.substr(0, said.find('\n'));
}

std::string Gateway::refusal(const Words& options, const Words& environment) const {
  Program refused(command_line(options), environment);
  if (!eventually([&] { return refused.has_ended(); })) return "it runs";
  return refused.process.succeeds() ? "it succeeded" : refused.output();
}

Wire Gateway::connect() {
  if (!gateway) start();
  return Wire(place);
}

Wire Gateway::blocked(const std::string& line) {
  const std::uint64_t before = figure("blocked_clients");
  Wire wire = connect();
  wire.send(line + "\r\n");
  if (!reaches("blocked_clients", before + 1)) throw std::runtime_error(line + " did not block");
  return wire;
}

std::uint64_t Gateway::figure(const std::string& name) {
  if (!observer_) observer_.emplace(connect());
  return number_after(observer_->ask("INFO"), name);
}

bool Gateway::reaches(const std::string& name, std::uint64_t value) {
  return eventually([&] { return figure(name) == value; });
}

std::uint64_t Gateway::kernel_figure(const std::string& name) const {
  return number_after(content_of("/proc/" + std::to_string(gateway->process.pid()) + "/status"),
                      name);
}

}  // namespace shmq::test
