// A Redis server of the test's own, and a connection to it.
#pragma once

#include <hiredis/hiredis.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "commands/reply.hpp"
#include "support/support.hpp"

namespace shmq::test::differential {

/// $SHMQ_REDIS_SERVER, or else the first redis-server on PATH.
inline std::optional<std::string> find_redis_server() {
  const char* const chosen = std::getenv("SHMQ_REDIS_SERVER");
  if (chosen != nullptr && ::access(chosen, X_OK) == 0) return chosen;
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path program = std::filesystem::path(folder) / "redis-server";
    if (::access(program.c_str(), X_OK) == 0) return program.native();
  }
  return std::nullopt;
}

using Connection = std::unique_ptr<redisContext, decltype(&redisFree)>;

/// Queues a command, whose words may be any bytes.
inline void append_command(const Connection& connection, const std::vector<std::string>& words) {
  std::vector<const char*> starts;
  std::vector<std::size_t> sizes;
  for (const std::string& word : words) {
    starts.push_back(word.data());
    sizes.push_back(word.size());
  }
  redisAppendCommandArgv(connection.get(), static_cast<int>(words.size()), starts.data(),
                         sizes.data());
}

/// Listens only on a Unix socket in a private folder, and saves nothing.
class RedisServer {
 public:
  explicit RedisServer(const std::string& program) : process_([&] { become(program); }) {
    const bool connected = eventually([this] {
      context_.reset(redisConnectUnix(socket_.c_str()));
      return context_ && context_->err == 0;
    });
    if (!connected) {
      std::ostringstream log;
      log << std::ifstream(log_).rdbuf();
      throw std::runtime_error(program + " did not start:\n" + log.str());
    }
    redisSetTimeout(context_.get(), {patience / 1s, 0});
  }

  /// A further client's.
  [[nodiscard]] Connection connect() const {
    Connection connection(redisConnectUnix(socket_.c_str()), redisFree);
    if (!connection || connection->err != 0) throw std::runtime_error("cannot connect to Redis");
    redisSetTimeout(connection.get(), {patience / 1s, 0});
    return connection;
  }

  /// The major and minor number.
  std::pair<int, int> version() {
    const std::string info = std::get<commands::Bulk>(execute({"INFO", "server"}));
    const std::string label = "redis_version:";
    std::istringstream text(info.substr(info.find(label) + label.size()));
    std::pair<int, int> version;
    char dot = 0;
    text >> version.first >> dot >> version.second;
    return version;
  }

  commands::Reply execute(const std::vector<std::string>& words) {
    append_command(context_, words);
    for (int sent = 0; sent == 0;) check(redisBufferWrite(context_.get(), &sent));
    return receive();
  }

 private:
  void become(const std::string& program) const {
    // With one entry in a node, Redis's `~` trims exactly, as shmq's does. Redis notices that a
    // BLOCK has run out `hz` times a second.
    ::execl(program.c_str(), program.c_str(), "--port", "0", "--unixsocket", socket_.c_str(),
            "--save", "", "--appendonly", "no", "--dir", folder_.path().c_str(), "--logfile",
            log_.c_str(), "--stream-node-max-entries", "1", "--hz", "500", nullptr);
    throw std::system_error(errno, std::generic_category(), program);
  }

  void check(int status) const {
    if (status == REDIS_OK) return;
    throw std::runtime_error(std::string("Redis: ") + std::data(context_->errstr));
  }

  // hiredis parses a null string and a null array alike, but a client can tell them apart. So this
  // keeps the bytes as well, in which a null begins with `$` or `*`.
  commands::Reply receive() {
    std::string bytes;
    void* parsed = nullptr;
    while (parsed == nullptr) {
      std::array<char, 4096> buffer{};
      const ssize_t size = ::read(context_->fd, buffer.data(), buffer.size());
      if (size <= 0) throw std::runtime_error("Redis did not reply");
      bytes.append(buffer.data(), static_cast<std::size_t>(size));
      check(redisReaderFeed(context_->reader, buffer.data(), static_cast<std::size_t>(size)));
      check(redisGetReplyFromReader(context_.get(), &parsed));
    }
    const std::unique_ptr<void, decltype(&freeReplyObject)> owner(parsed, freeReplyObject);
    std::string_view rest = bytes;
    return convert(*static_cast<redisReply*>(parsed), rest);
  }

  // Takes the reply's own bytes off the front of `bytes`.
  commands::Reply convert(const redisReply& reply, std::string_view& bytes) {
    const char marker = bytes.front();
    bytes.remove_prefix(bytes.find("\r\n") + 2);
    switch (reply.type) {
      case REDIS_REPLY_NIL:
        if (marker == '*') return commands::NullArray{};
        return commands::NullBulk{};
      case REDIS_REPLY_INTEGER:
        return commands::Integer{reply.integer};
      case REDIS_REPLY_STATUS:
        return commands::Status{*statuses_.emplace(reply.str, reply.len).first};
      case REDIS_REPLY_ERROR:
        return commands::Failure{{reply.str, reply.len}};
      case REDIS_REPLY_STRING:
        bytes.remove_prefix(reply.len + 2);
        return commands::Bulk(reply.str, reply.len);
      default:
        commands::Array items;
        for (const redisReply* item : std::span(reply.element, reply.elements)) {
          items.push_back(convert(*item, bytes));
        }
        return items;
    }
  }

  ScratchDirectory folder_;
  std::string socket_ = folder_.path() / "socket";
  std::string log_ = folder_.path() / "log";
  Child process_;
  Connection context_{nullptr, redisFree};
  std::set<std::string> statuses_;  // A Status does not own its text.
};

}  // namespace shmq::test::differential
