#include "gateway/reply_writer.hpp"

#include <charconv>

namespace shmq::gateway {
namespace {

template <class Number>
void write_number(ByteQueue& out, char mark, Number number) {
  constexpr std::size_t most_digits = 20;
  char* const begin = out.room(most_digits + 3).data();
  *begin = mark;
  char* end = std::to_chars(begin + 1, begin + 1 + most_digits, number).ptr;
  *end++ = '\r';
  *end++ = '\n';
  out.commit(static_cast<std::size_t>(end - begin));
}

struct ShapeWriter {
  ByteQueue& out;
  Protocol protocol;

  [[nodiscard]] bool is_resp3() const noexcept { return protocol == Protocol::resp3; }

  void line(std::string_view text) const {
    char* const end = std::ranges::copy(text, out.room(text.size() + 2).data()).out;
    end[0] = '\r';
    end[1] = '\n';
    out.commit(text.size() + 2);
  }
  void items(const commands::Array& array) const {
    for (const commands::Reply& item : array) write_reply(out, protocol, item);
  }

  void operator()(commands::NullBulk /*null*/) const { line(is_resp3() ? "_" : "$-1"); }
  void operator()(commands::NullArray /*null*/) const { line(is_resp3() ? "_" : "*-1"); }
  void operator()(commands::Status status) const {
    out.append("+");
    line(status.text);
  }
  void operator()(const commands::Failure& failure) const {
    // The text may quote a client's bytes, which must not pass for a further reply.
    std::string text = '-' + failure.text;
    std::ranges::replace_if(
        text, [](char byte) { return byte == '\r' || byte == '\n'; }, ' ');
    line(text);
  }
  void operator()(commands::Integer number) const { write_number(out, ':', number); }
  void operator()(const commands::Bulk& bulk) const {
    write_number(out, '$', bulk.size());
    line(bulk);
  }
  void operator()(const commands::Array& array) const {
    write_array_header(out, array.size());
    items(array);
  }
  void operator()(const commands::Map& map) const {
    if (!is_resp3()) return (*this)(map.items);
    write_number(out, '%', map.items.size() / 2);
    items(map.items);
  }
  void operator()(const commands::PairMap& map) const {
    if (!is_resp3()) return (*this)(map.pairs);
    write_number(out, '%', map.pairs.size());
    for (const commands::Reply& pair : map.pairs) items(std::get<commands::Array>(pair));
  }
};

}  // namespace

void write_reply(ByteQueue& out, Protocol protocol, const commands::Reply& reply) {
  std::visit(ShapeWriter{out, protocol}, reply.shape());
}

void write_push(ByteQueue& out, Protocol protocol, const commands::Reply& reply) {
  const auto* const array = std::get_if<commands::Array>(&reply);
  if (array == nullptr || protocol == Protocol::resp2) return write_reply(out, protocol, reply);
  write_number(out, '>', array->size());
  ShapeWriter{out, protocol}.items(*array);
}

void write_array_header(ByteQueue& out, std::size_t items) { write_number(out, '*', items); }

}  // namespace shmq::gateway
