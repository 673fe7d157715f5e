// Redis Streams with group read and ack, on a private server's Unix socket. It only sleeps.
#include "peers/peers.hpp"

#ifdef SHMQ_BENCH_REDIS
#include <hiredis/hiredis.h>

#include <string_view>

#include "core/pair_trial.hpp"
#include "core/redis_command.hpp"

namespace bench {
namespace {

using Context = std::unique_ptr<redisContext, decltype(&redisFree)>;
using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

/// With no TCP port and no persistence.
struct Server {
  Scratch scratch;
  std::string socket = scratch / "socket";
  Program program{redis_command(scratch, {"--appendonly", "no"}), scratch / "log"};
  int streams = 0;

  Server() {
    program.await_ready([this] { return accepts(); });
  }

  [[nodiscard]] bool accepts() const {
    const Context context(redisConnectUnix(socket.c_str()), redisFree);
    return context && context->err == 0;
  }
};

class Connection {
 public:
  explicit Connection(const Server& server)
      : context_(redisConnectUnix(server.socket.c_str()), redisFree) {
    if (!context_ || context_->err != 0) throw std::runtime_error("cannot connect to Redis");
  }

  /// Adds a command to the pipeline, which the next reply() sends.
  void queue(std::span<const std::string_view> command) {
    starts_.clear();
    sizes_.clear();
    for (const std::string_view word : command) {
      starts_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    redisAppendCommandArgv(context_.get(), static_cast<int>(command.size()), starts_.data(),
                           sizes_.data());
  }

  void queue(std::initializer_list<std::string_view> command) { queue(std::span(command)); }

  Reply reply() {
    void* raw = nullptr;
    if (redisGetReply(context_.get(), &raw) != REDIS_OK) {
      throw std::runtime_error(std::string("Redis: ") + std::data(context_->errstr));
    }
    Reply reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) {
      throw std::runtime_error(std::string("Redis: ") + reply->str);
    }
    return reply;
  }

 private:
  Context context_;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

std::span<redisReply* const> parts(const redisReply* array) {
  return {array->element, array->elements};
}

/// The stream is never trimmed, which spares Redis the work that the rings do to reuse memory.
class Redis {
 public:
  static constexpr bool has_ring = false;

  explicit Redis(const Setup& /*setup*/) : key_(std::to_string(++server_->streams)) {
    Connection connection(*server_);
    connection.queue({"XGROUP", "CREATE", key_, "bench", "0", "MKSTREAM"});
    connection.reply();
  }

  class Sender {
   public:
    Sender(Redis& channel, const Setup& setup)
        : connection_(*channel.server_), key_(channel.key_), size_(setup.payload_bytes) {}

    /// A batch is one pipeline.
    void send(Words payloads) {
      const void* data = payloads.data();
      const std::string_view bytes(static_cast<const char*>(data), payloads.size_bytes());
      for (std::size_t at = 0; at < bytes.size(); at += size_) {
        connection_.queue({"XADD", key_, "*", "payload", bytes.substr(at, size_)});
      }
      for (std::size_t at = 0; at < bytes.size(); at += size_) connection_.reply();
    }

   private:
    Connection connection_;
    std::string key_;
    std::size_t size_;
  };

  class Receiver {
   public:
    Receiver(Redis& channel, const Setup& /*setup*/)
        : connection_(*channel.server_), key_(channel.key_) {}

    /// Each ack travels with the next read, which saves a round trip to the server.
    template <class Visitor>
    void receive(const Visitor& visit) {
      connection_.queue({"XREADGROUP", "GROUP", "bench", "bench", "COUNT", count_, "BLOCK", "0",
                         "STREAMS", key_, ">"});
      if (!ack_.empty()) connection_.reply();
      const Reply streams = connection_.reply();
      ack_ = {"XACK", key_, "bench"};
      for (const redisReply* entry : parts(parts(parts(streams.get())[0])[1])) {
        const redisReply* id = parts(entry)[0];
        const redisReply* value = parts(parts(entry)[1])[1];
        visit(as_words(value->str, value->len));
        ack_.emplace_back(id->str, id->len);
      }
      connection_.queue(ack_);
    }

   private:
    Connection connection_;
    std::string key_;
    std::string count_ = std::to_string(read_count);
    std::vector<std::string_view> ack_;
  };

 private:
  std::shared_ptr<Server> server_ = shared_service<Server>();
  std::string key_;
};

}  // namespace

constexpr Peer peers::redis{"redis", pair_trial<Redis>};

}  // namespace bench
#else
constexpr bench::Peer bench::peers::redis{"redis", not_installed};
#endif
