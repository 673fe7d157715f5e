#include "snapshot/coding.hpp"

#include <type_traits>

namespace shmq::snapshot {
namespace {

void put_number(std::string& out, Number number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

void put_bytes(std::string& out, Bytes bytes) {
  put_number(out, bytes.size());
  out += bytes;
}

Number take_number(Bytes& rest) {
  Number number = 0;
  for (unsigned shift = 0;; shift += 7) {
    require(!rest.empty(), "a record runs past its block");
    const Number byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    require(shift < 63 || byte <= 1, "a number has more than 64 bits");
    number |= (byte & 0x7f) << shift;
    if (byte < 0x80) return number;
  }
}

template <class Part>
void put_part(std::string& out, const Part& part) {
  if constexpr (std::is_same_v<Part, Number>) {
    put_number(out, part);
  } else if constexpr (std::is_same_v<Part, Bytes>) {
    put_bytes(out, part);
  } else if constexpr (std::is_same_v<Part, Id>) {
    put_number(out, part.ms);
    put_number(out, part.seq);
  } else {
    std::apply([&](const auto&... parts) { (put_part(out, parts), ...); }, Part::parts(part));
  }
}

template <class Part>
void take_part(Bytes& rest, Part& part) {
  if constexpr (std::is_same_v<Part, Number>) {
    part = take_number(rest);
  } else if constexpr (std::is_same_v<Part, Bytes>) {
    part = take_bytes(rest);
  } else if constexpr (std::is_same_v<Part, Id>) {
    part.ms = take_number(rest);
    part.seq = take_number(rest);
  } else {
    std::apply([&](auto&... parts) { (take_part(rest, parts), ...); }, Part::parts(part));
  }
}

template <std::size_t... Index>
bool take_kind(Number tag, Bytes& rest, Record& record, std::index_sequence<Index...> /*all*/) {
  return ((tag == Index + 1 && (take_part(rest, record.emplace<Index>()), true)) || ...);
}

}  // namespace

SavedEntry encode_entry(const Entry& entry, std::string& buffer) {
  const Number alignment = SavedEntry::aligned * entry.alignment_class();
  if (entry.is_raw()) return {entry.id(), SavedEntry::raw + alignment, entry.begin()->value};
  buffer.clear();
  for (const Field& field : entry) {
    put_bytes(buffer, field.name);
    put_bytes(buffer, field.value);
  }
  return {entry.id(), SavedEntry::fields + alignment, buffer};
}

Bytes take_bytes(Bytes& rest) {
  const Number size = take_number(rest);
  require(size <= rest.size(), "a length runs past its record or block");
  const Bytes bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

void put_record(std::string& out, const Record& record) {
  put_number(out, record.index() + 1);
  std::visit([&](const auto& one) { put_part(out, one); }, record);
}

Record take_record(Bytes& rest) {
  Record record;
  const Number tag = take_number(rest);
  require(take_kind(tag, rest, record, std::make_index_sequence<std::variant_size_v<Record>>()),
          "a record is of no known kind");
  return record;
}

}  // namespace shmq::snapshot
