#include "gateway/reply_writer.hpp"

#include <charconv>

namespace shmq::gateway {
namespace {

constexpr std::size_t most_digits = 20;
constexpr std::size_t header_bytes = most_digits + 3;

char* put_line_end(char* at) noexcept {
  at[0] = '\r';
  at[1] = '\n';
  return at + 2;
}

template <class Number>
char* put_number(char* at, char mark, Number number) noexcept {
  *at = mark;
  return put_line_end(std::to_chars(at + 1, at + 1 + most_digits, number).ptr);
}

template <class Number>
void write_number(ByteQueue& out, char mark, Number number) {
  char* const begin = out.room(header_bytes).data();
  out.commit(static_cast<std::size_t>(put_number(begin, mark, number) - begin));
}

void write_bulk(ByteQueue& out, std::string_view bytes) {
  char* const begin = out.room(header_bytes + bytes.size() + 2).data();
  char* const body = put_number(begin, '$', bytes.size());
  char* const end = put_line_end(std::copy(bytes.begin(), bytes.end(), body));
  out.commit(static_cast<std::size_t>(end - begin));
}

struct ShapeWriter {
  ByteQueue& out;
  Protocol protocol;

  [[nodiscard]] bool is_resp3() const noexcept { return protocol == Protocol::resp3; }

  void line(std::string_view text) const {
    put_line_end(std::ranges::copy(text, out.room(text.size() + 2).data()).out);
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
  void operator()(const commands::Bulk& bulk) const { write_bulk(out, bulk); }
  void operator()(const commands::ViewedBulk& bulk) const { write_bulk(out, bulk.string->bytes()); }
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
  void operator()(const commands::Entries& entries) const {
    write_array_header(out, entries.size());
    items(entries.copied);
    if (!entries.viewed) return;
    for (const Entry& entry : *entries.viewed) {
      write_array_header(out, 2);
      write_bulk(out, commands::IdText(entry.id()).view());
      if (entry.is_trimmed()) {
        (*this)(commands::NullArray{});
        continue;
      }
      write_number(out, '*', 2 * std::ranges::distance(entry));
      for (const Field& field : entry) {
        write_bulk(out, field.name);
        write_bulk(out, field.value);
      }
    }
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

void write_push(ByteQueue& out, Protocol protocol, commands::Words message) {
  write_number(out, protocol == Protocol::resp2 ? '*' : '>', message.size());
  for (const std::string_view word : message) write_bulk(out, word);
}

void write_array_header(ByteQueue& out, std::size_t items) { write_number(out, '*', items); }

}  // namespace shmq::gateway
