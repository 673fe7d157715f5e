#include "bridge/connection.hpp"

#include <array>
#include <charconv>

namespace shmq::bridge {
namespace {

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

Connection::Connection(const Address& address, const Waiter& waiter, const std::optional<Tls>& tls)
    : reader_(redisReaderCreate(), redisReaderFree),
      transport_(address, tls, waiter, [reader = reader_.get()](std::string_view bytes) {
        if (redisReaderFeed(reader, bytes.data(), bytes.size()) != REDIS_OK) throw std::bad_alloc();
      }) {
  if (!reader_) throw std::bad_alloc();
}

Reply Connection::receive(Strings strings) {
  reader_->fn = builders(strings);
  for (;;) {
    void* reply = nullptr;
    if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) refuse_reply();
    if (reply != nullptr) return Reply(static_cast<redisReply*>(reply));
    transport_.await_input();
  }
}

}  // namespace shmq::bridge
