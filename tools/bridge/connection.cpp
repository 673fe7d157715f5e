#include "bridge/connection.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <system_error>

namespace shmq::bridge {
namespace {

/// A server that neither takes nor sends a byte for this long is given up.
constexpr std::chrono::seconds silence_limit{10};

std::string describe(int error) { return std::generic_category().message(error); }

[[noreturn]] void refuse_reply() {
  throw std::runtime_error("the server does not answer as Redis 7 or Valkey would");
}

void encode_header(std::string& bytes, char kind, std::size_t size) {
  std::array<char, 24> header{kind};
  char* end = std::to_chars(&header[1], &header[21], size).ptr;
  *end++ = '\r';
  *end++ = '\n';
  bytes.append(header.data(), static_cast<std::size_t>(end - header.data()));
}

// The server is idle while we read a transaction's IDs, and allocating them is most of that time.
redisReplyObjectFunctions* builders(Strings strings) {
  static redisReplyObjectFunctions usual =
      *std::unique_ptr<redisReader, decltype(&redisReaderFree)>(redisReaderCreate(),
                                                                redisReaderFree)
           ->fn;
  static redisReplyObjectFunctions skipping = [] {
    redisReplyObjectFunctions functions = usual;
    functions.createString = [](const redisReadTask* task, char* bytes, std::size_t size) {
      const bool is_skipped = task->parent != nullptr && task->type == REDIS_REPLY_STRING;
      // Any pointer means success, and only the usual builder would link it to the array.
      return is_skipped ? task->parent->obj : usual.createString(task, bytes, size);
    };
    return functions;
  }();
  return strings == Strings::keep ? &usual : &skipping;
}

}  // namespace

void Waiter::Ring::operator()() const noexcept { ::eventfd_write(descriptor, 1); }

Waiter::Waiter(const std::stop_token& stop)
    : bell_(::eventfd(0, EFD_CLOEXEC), "eventfd"), on_stop_(stop, Ring{bell_.get()}) {}

int Waiter::await(int descriptor, short events, std::chrono::milliseconds limit) const {
  std::array<pollfd, 2> watched{{{bell_.get(), POLLIN, 0}, {descriptor, events, 0}}};
  while (::poll(watched.data(), watched.size(), static_cast<int>(limit.count())) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "poll");
  }
  if (watched[0].revents != 0) throw Stopped();
  return watched[1].revents;
}

std::string_view text(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_ARRAY || reply.type == REDIS_REPLY_INTEGER) refuse_reply();
  return {reply.str, reply.len};
}

std::span<redisReply* const> items(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_ARRAY && reply.type != REDIS_REPLY_NIL) refuse_reply();
  return {reply.element, reply.elements};
}

const redisReply& item(const redisReply& reply, std::size_t index) {
  if (index >= items(reply).size()) refuse_reply();
  return *reply.element[index];
}

std::uint64_t number(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_INTEGER) refuse_reply();
  return static_cast<std::uint64_t>(reply.integer);
}

void encode_count(std::string& bytes, std::size_t words) { encode_header(bytes, '*', words); }

void encode_word(std::string& bytes, std::string_view word) {
  encode_header(bytes, '$', word.size());
  bytes += word;
  bytes += '\r';
  bytes += '\n';
}

void encode(std::string& bytes, Words words) {
  encode_count(bytes, words.size());
  for (const std::string_view word : words) encode_word(bytes, word);
}

Connection::Connection(const Address& address, const Waiter& waiter)
    : waiter_(waiter),
      context_(address.port == 0 ? redisConnectUnixNonBlock(address.host.c_str())
                                 : redisConnectNonBlock(address.host.c_str(), address.port),
               redisFree) {
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0) throw Outage(std::data(context_->errstr));
  static_cast<void>(await(POLLOUT));
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(context_->fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  if (error != 0) throw Outage(describe(error));
}

void Connection::send(std::string_view bytes) {
  while (!bytes.empty() && !is_closed_) {
    // hiredis's own write would raise SIGPIPE.
    const ssize_t sent = ::send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EAGAIN && errno != EINTR) {
      return;
    } else if ((await(POLLIN | POLLOUT) & POLLIN) != 0) {
      take_in();
    }
  }
}

Reply Connection::receive(Strings strings) {
  context_->reader->fn = builders(strings);
  for (;;) {
    void* reply = nullptr;
    if (redisReaderGetReply(context_->reader, &reply) != REDIS_OK) refuse_reply();
    if (reply != nullptr) return Reply(static_cast<redisReply*>(reply));
    if (is_closed_) throw Hangup(std::data(context_->errstr));
    static_cast<void>(await(POLLIN));
    take_in();
  }
}

int Connection::await(short events) const {
  const int found = waiter_.await(context_->fd, events, silence_limit);
  if (found == 0) throw Outage("no answer for " + std::to_string(silence_limit.count()) + " s");
  return found;
}

void Connection::take_in() { is_closed_ = redisBufferRead(context_.get()) != REDIS_OK; }

}  // namespace shmq::bridge
