// Servers of the test's own on loopback: single, as a cluster, and behind a relay that delays.
#pragma once

#include <arpa/inet.h>
#include <hiredis/hiredis.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "bridge/connection.hpp"
#include "support/support.hpp"

namespace shmq::test::bridging {

using bridge::Reply;
using common::Descriptor;
using Strings = std::vector<std::string>;

inline Strings operator+(Strings left, const Strings& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return content.str();
}

[[noreturn]] inline void become(Strings command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  ::execv(words.front(), words.data());
  throw std::system_error(errno, std::generic_category(), command.front());
}

/// Stays bound, so that nothing else is given the port while its server is down.
class Port {
 public:
  Port() {
    const int on = 1;
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    auto* const address = reinterpret_cast<sockaddr*>(&address_);
    if (::bind(socket_.get(), address, size) != 0 ||
        ::getsockname(socket_.get(), address, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "bind");
    }
  }

  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] const sockaddr_in& address() const { return address_; }
  [[nodiscard]] std::string number() const { return std::to_string(ntohs(address_.sin_port)); }
  [[nodiscard]] std::string url() const { return "redis://127.0.0.1:" + number(); }

 private:
  Descriptor socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"};
  sockaddr_in address_{};
};

/// Saves only when told to. The test's own connection uses its Unix socket.
class Server {
 public:
  explicit Server(const std::string& program, bool in_cluster = false, const Strings& options = {})
      : command_{program, "--bind", "127.0.0.1", "--port", port.number(), "--unixsocket", socket} {
    command_ = command_ + Strings{"--dir",
                                  folder_.path(),
                                  "--logfile",
                                  "log",
                                  "--save",
                                  "",
                                  "--enable-debug-command",
                                  "local",
                                  "--repl-diskless-sync-delay",
                                  "0"};
    if (in_cluster) {
      command_ =
          command_ + Strings{"--cluster-enabled",      "yes",   "--cluster-port", bus.number(),
                             "--cluster-node-timeout", "120000"};
    }
    command_ = command_ + options;
    start();
  }

  void start() {
    process_.emplace([this] { become(command_); });
    const bool is_ready = eventually([this] {
      context_.reset(redisConnectUnix(socket.c_str()));
      return context_->err == 0 && send({"PING"})->type != REDIS_REPLY_ERROR;
    });
    if (!is_ready) throw std::runtime_error("no server:\n" + content_of(folder_.path() / "log"));
  }
  void kill() { process_.reset(); }
  void restart() {
    kill();
    start();
  }
  [[nodiscard]] const Child& process() const { return *process_; }

  Reply send(const Strings& command) {
    std::vector<const char*> starts;
    std::vector<std::size_t> sizes;
    for (const std::string& word : command) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    Reply reply(static_cast<redisReply*>(redisCommandArgv(
        context_.get(), static_cast<int>(command.size()), starts.data(), sizes.data())));
    if (!reply) throw std::runtime_error(command.front() + ": " + std::data(context_->errstr));
    return reply;
  }

  /// Sends a command on a connection of its own, and does not wait for the answer.
  void post(const std::string& line) {
    aside_.reset(redisConnectUnix(socket.c_str()));
    const std::string bytes = line + "\r\n";
    EXPECT_EQ(::write(aside_->fd, bytes.data(), bytes.size()), std::ssize(bytes));
  }

  /// Throws for an error.
  Reply call(const Strings& command) {
    Reply reply = send(command);
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(command[0] + ": " + reply->str);
    return reply;
  }
  std::string text(const Strings& command) { return std::string(bridge::text(*call(command))); }
  bool says(const Strings& command, const std::string& words) {
    return text(command).find(words) != std::string::npos;
  }

 private:
  ScratchDirectory folder_;

 public:
  const Port port;
  const Port bus;
  const std::string socket = folder_.path() / "socket";

 private:
  Strings command_;
  std::optional<Child> process_;
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
  std::unique_ptr<redisContext, decltype(&redisFree)> aside_{nullptr, redisFree};
};

/// Three masters, and a replica of the last.
class Cluster {
 public:
  explicit Cluster(const std::string& program) : program_(program) {
    const std::array<Strings, 3> ranges{{{"0", "5460"}, {"5461", "10922"}, {"10923", "16383"}}};
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      Server& node = nodes.at(index);
      node.call({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(index + 1)});
      if (index < 3) node.call(Strings{"CLUSTER", "ADDSLOTSRANGE"} + ranges.at(index));
    }
    for (Server& node : nodes) {
      for (const Server& other : std::span(nodes.data(), &node)) {
        node.call({"CLUSTER", "MEET", "127.0.0.1", other.port.number(), other.bus.number()});
      }
    }
    for (Server& node : nodes) {
      require([&] { return node.says({"CLUSTER", "INFO"}, "cluster_state:ok"); });
    }
    nodes[3].call({"CLUSTER", "REPLICATE", nodes[2].text({"CLUSTER", "MYID"})});
    require([&] { return nodes[3].says({"INFO", "replication"}, "master_link_status:up"); });
  }

  void begin_move(const std::string& key, Server& from, Server& to) {
    slot_ = std::to_string(bridge::number(*from.call({"CLUSTER", "KEYSLOT", key})));
    to.call({"CLUSTER", "SETSLOT", slot_, "IMPORTING", from.text({"CLUSTER", "MYID"})});
    from.call({"CLUSTER", "SETSLOT", slot_, "MIGRATING", to.text({"CLUSTER", "MYID"})});
  }
  static void move_key(const std::string& key, Server& from, const Server& to) {
    from.call({"MIGRATE", "127.0.0.1", to.port.number(), key, "0", "60000"});
  }
  void finish_move(Server& to) {
    const Strings command{"CLUSTER", "SETSLOT", slot_, "NODE", to.text({"CLUSTER", "MYID"})};
    to.call(command);
    for (Server& node : std::span(nodes).first(3)) node.call(command);
  }

 private:
  static void require(const std::function<bool()>& condition) {
    if (!eventually(condition)) throw std::runtime_error("the cluster did not form");
  }

  std::string program_;
  std::string slot_;

 public:
  std::array<Server, 4> nodes{Server(program_, true), Server(program_, true),
                              Server(program_, true), Server(program_, true)};
};

/// Stands for a slow network between one client and a server. It works only when called.
class Relay {
 public:
  explicit Relay(const Server& server) {
    const sockaddr_in& address = server.port.address();
    if (::listen(port.socket(), 1) != 0 ||
        ::connect(server_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
            0) {
      throw std::system_error(errno, std::generic_category(), "relay");
    }
  }

  /// Passes on what has come, but holds back all requests from the first that has `mark` in it.
  /// True once that includes an EXEC.
  bool has_caught(const std::string& mark) {
    if (!client_) {
      const int accepted = ::accept4(port.socket(), nullptr, nullptr, SOCK_CLOEXEC);
      if (accepted < 0) return false;
      client_.emplace(accepted, "accept");
    }
    held_ += take(*client_);
    if (held_.find(mark) == std::string::npos) give(server_, std::exchange(held_, {}));
    give(*client_, take(server_));
    return held_.find("EXEC") != std::string::npos;
  }

  /// Returns once the server has answered all of it.
  void deliver_late() {
    give(server_, held_ + "DISCARD\r\nECHO finished\r\n");
    std::string answers;
    EXPECT_TRUE(eventually([&] { return (answers += take(server_)).ends_with("finished\r\n"); }));
  }

  const Port port;

 private:
  static std::string take(const Descriptor& from) {
    std::string bytes(64 * kib, '\0');
    const ssize_t size = ::recv(from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    return bytes.substr(0, size > 0 ? static_cast<std::size_t>(size) : 0);
  }
  static void give(const Descriptor& to, const std::string& bytes) {
    EXPECT_EQ(::send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  Descriptor server_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"};
  std::optional<Descriptor> client_;
  std::string held_;
};

}  // namespace shmq::test::bridging
