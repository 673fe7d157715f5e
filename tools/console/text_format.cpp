#include <cstddef>
#include <variant>

#include "common/text.hpp"
#include "console/output.hpp"

namespace shmq::console {
namespace {

/// Writes a reply whose first line is already indented, without the last newline.
struct TextWriter {
  std::string& out;
  std::size_t indent;

  void operator()(commands::NullBulk /*null*/) const { out += "(nil)"; }
  void operator()(commands::NullArray /*null*/) const { out += "(nil)"; }
  void operator()(commands::Status status) const { out += status.text; }
  void operator()(commands::Integer number) const { out += "(integer) " + std::to_string(number); }

  void operator()(const commands::Failure& failure) const {
    out += "(error) " + common::printable(failure.text);
  }

  void operator()(const commands::Bulk& bytes) const {
    out += '"';
    for (const char byte : bytes) {
      if (byte == '"' || byte == '\\') out += '\\';
      common::append_printable(out, byte);
    }
    out += '"';
  }

  void operator()(const commands::Map& map) const { (*this)(map.items); }
  void operator()(const commands::PairMap& map) const { (*this)(map.pairs); }
  void operator()(const commands::ViewedBulk& bulk) const { (*this)(bulk.to_bulk()); }
  void operator()(const commands::Entries& entries) const { (*this)(entries.to_array()); }

  void operator()(const commands::Array& items) const {
    if (items.empty()) out += "(empty array)";
    const std::size_t width = std::to_string(items.size()).size();
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i != 0) out.append("\n").append(indent, ' ');
      const std::string number = std::to_string(i + 1);
      out.append(width - number.size(), ' ').append(number).append(") ");
      std::visit(TextWriter{out, indent + width + 2}, items[i].shape());
    }
  }
};

}  // namespace

std::string format_text(const commands::Reply& reply) {
  std::string out;
  std::visit(TextWriter{out, 0}, reply.shape());
  out += '\n';
  return out;
}

}  // namespace shmq::console
