// A real `shmq serve`, and sockets that speak to it byte by byte.
#pragma once

#include <string>
#include <vector>

#include "support/support.hpp"

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

namespace shmq::test {

using Words = std::vector<std::string>;

std::string encode(const Words& words);
std::string repeat(const std::string& text, std::size_t times);

/// Replies are given as they came, but with a space for each line end and none at the end.
class Wire {
 public:
  /// A socket's path, `127.0.0.1:PORT` or `[IPV6-ADDRESS]:PORT`.
  explicit Wire(const std::string& place);
  Wire(Wire&& other) noexcept
      : socket_(std::exchange(other.socket_, -1)), buffer_(std::move(other.buffer_)) {}
  ~Wire() { close(); }

  /// False if the other end has closed.
  bool send(const std::string& bytes) const;
  /// The next reply, or `closed`.
  std::string receive();
  /// Sends an inline command.
  std::string ask(const std::string& line);
  std::string call(const Words& words);
  /// Whether nothing has come that receive() has yet to return.
  [[nodiscard]] bool is_silent() const;
  void shut_down(int direction) const;
  void close();

 private:
  bool fill(std::size_t size);
  bool take_value(std::size_t& at, std::string& text);

  int socket_;
  std::string buffer_;
};

/// A program, with its output and its errors in one file.
class Program {
 public:
  /// Each of `environment` is `NAME=value`.
  explicit Program(const Words& command, const Words& environment = {});

  [[nodiscard]] std::string output() const;
  [[nodiscard]] bool has_ended() const;

 private:
  ScratchDirectory folder_;

 public:
  Child process;
};

class Gateway : public StoreTest {
 protected:
  [[nodiscard]] Words command_line(const Words& options) const;
  /// Replaces the gateway, and returns once it listens.
  void start(const Words& options = {}, const Words& environment = {});
  /// What a gateway says before it fails to start.
  [[nodiscard]] std::string refusal(const Words& options, const Words& environment = {}) const;

  /// Starts the gateway if there is none.
  Wire connect();
  /// A new client that has blocked in this command.
  Wire blocked(const std::string& line);
  /// From INFO.
  std::uint64_t figure(const std::string& name);
  [[nodiscard]] bool reaches(const std::string& name, std::uint64_t value);
  /// From the gateway's file `status` in /proc.
  [[nodiscard]] std::uint64_t kernel_figure(const std::string& name) const;

  std::optional<Program> gateway;
  std::string place;

 private:
  std::optional<Wire> observer_;
};

}  // namespace shmq::test
