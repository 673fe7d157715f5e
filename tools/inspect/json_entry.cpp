#include "inspect/json_entry.hpp"

#include <algorithm>
#include <stdexcept>

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

namespace shmq::inspect {
namespace {

using Json = nlohmann::json;

// Unlike a Json, it keeps repeated names and the digits of numbers.
struct Node {
  enum class Kind : std::uint8_t { string, literal, array, object };

  Kind kind = Kind::literal;
  std::string text{};
  std::string name{};  // As a member.
  std::vector<Node> items{};

  [[nodiscard]] const Node* find(std::string_view member) const {
    const auto found = std::ranges::find(items, member, &Node::name);
    return found == items.end() ? nullptr : &*found;
  }
};

class Builder final : public Json::json_sax_t {
 public:
  explicit Builder(std::string_view line) : line_(line) {}

  Node take() { return std::move(open_.front().items.front()); }

  bool null() override { return add({.text = "null"}); }
  bool boolean(bool value) override { return add({.text = value ? "true" : "false"}); }
  // The parser calls this only for integers that are written with a minus sign.
  bool number_integer(std::int64_t value) override {
    return add({.text = value == 0 ? "-0" : std::to_string(value)});
  }
  bool number_unsigned(std::uint64_t value) override {
    return add({.text = std::to_string(value)});
  }
  bool number_float(double /*value*/, const std::string& digits) override {
    return add({.text = digits});
  }
  bool string(std::string& value) override { return add({Node::Kind::string, std::move(value)}); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return begin(Node::Kind::object); }
  bool start_array(std::size_t /*size*/) override { return begin(Node::Kind::array); }
  bool end_object() override { return end(); }
  bool end_array() override { return end(); }
  bool key(std::string& name) override {
    open_.back().text = std::move(name);
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr int number_overflow = 406;
    if (error.id == number_overflow) {
      throw std::invalid_argument("the number before byte " + std::to_string(position + 1) +
                                  " is too large for a double; put it in quotes");
    }
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash == std::string_view::npos ? cause.find("] ") + 2 : dash + 3);
    cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 120));
    const std::string_view near =
        line_.substr(std::min(line_.size(), position - std::min<std::size_t>(position, 10)), 20);
    throw std::invalid_argument("not JSON at byte " + std::to_string(position) + ", near '" +
                                std::string(near) + "': " + std::string(cause));
  }

 private:
  // While a container is open, its text is the name of the member to come.
  bool add(Node node) {
    if (++nodes_ > most_nodes) throw std::invalid_argument("it has more than a million values");
    node.name = std::exchange(open_.back().text, {});
    open_.back().items.push_back(std::move(node));
    return true;
  }
  bool begin(Node::Kind kind) {
    if (open_.size() > deepest) throw std::invalid_argument("it nests more than 200 deep");
    open_.push_back({kind});
    return true;
  }
  bool end() {
    Node node = std::move(open_.back());
    open_.pop_back();
    return add(std::move(node));
  }

  static constexpr std::size_t deepest = 200;
  static constexpr std::size_t most_nodes = 1'000'000;
  std::string_view line_;
  std::vector<Node> open_ = std::vector<Node>(1);
  std::size_t nodes_ = 0;
};

void write(const Node& node, std::string& out) {
  if (node.kind == Node::Kind::literal || node.kind == Node::Kind::string) {
    out += node.kind == Node::Kind::string ? Json(node.text).dump() : node.text;
    return;
  }
  const bool is_object = node.kind == Node::Kind::object;
  out += is_object ? '{' : '[';
  for (const Node& item : node.items) {
    if (&item != node.items.data()) out += ',';
    if (is_object) out.append(Json(item.name).dump()) += ':';
    write(item, out);
  }
  out += is_object ? '}' : ']';
}

std::string bytes_of(const Node& node) {
  if (node.kind == Node::Kind::string) return node.text;
  std::string text;
  write(node, text);
  return text;
}

// Whether it has the shape in which `shmq --json` writes bytes: a string, or {"hex": a string}.
bool is_printed_bytes(const Node& node) {
  return node.kind == Node::Kind::string ||
         (node.items.size() == 1 && node.items[0].name == "hex" &&
          node.items[0].kind == Node::Kind::string);
}

std::string printed_bytes(const Node& node) {
  if (node.kind == Node::Kind::string) return node.text;
  try {
    return boost::algorithm::unhex(node.items[0].text);
  } catch (const boost::algorithm::hex_decode_error&) {
    throw std::invalid_argument("\"hex\" must be pairs of hexadecimal digits");
  }
}

// What `shmq tail` prints, and what `shmq work` gives its program. Any object that they could not
// have written is the user's own, and keeps all its members.
bool is_printed_entry(const Node& object) {
  const Node* const id = object.find("id");
  const Node* const fields = object.find("fields");
  const auto is_pair = [](const Node& node) {
    return node.kind == Node::Kind::array && node.items.size() == 2 &&
           std::ranges::all_of(node.items, is_printed_bytes);
  };
  const auto is_known = [&](const Node& node) {
    return &node == object.find(node.name) &&
           (node.name == "id" || node.name == "fields" || node.name == "stream" ||
            node.name == "group" || node.name == "deliveries");
  };
  const std::optional<Id> parsed = id != nullptr ? Id::parse(id->text) : std::nullopt;
  return parsed && to_string(*parsed) == id->text && fields != nullptr &&
         fields->kind == Node::Kind::array && std::ranges::all_of(fields->items, is_pair) &&
         std::ranges::all_of(object.items, is_known);
}

}  // namespace

OwnedEntry parse_json_entry(std::string_view line) {
  // The parser would take one for the end of the line.
  if (line.find('\0') != std::string_view::npos)
    throw std::invalid_argument("not JSON: it has a NUL byte");
  const std::size_t first = line.find_first_not_of(" \t");
  if (first == std::string_view::npos || line[first] != '{' || line.substr(first) == "{") {
    throw std::invalid_argument(
        "expected one whole JSON object a line; jq -c converts other layouts");
  }
  Builder builder(line);
  Json::sax_parse(line, &builder);
  const Node object = builder.take();
  OwnedEntry entry;
  if (is_printed_entry(object)) {
    entry.id = Id::parse(object.find("id")->text);
    for (const Node& pair : object.find("fields")->items)
      entry.fields.emplace_back(printed_bytes(pair.items[0]), printed_bytes(pair.items[1]));
  } else {
    for (const Node& member : object.items)
      entry.fields.emplace_back(member.name, bytes_of(member));
  }
  if (entry.fields.empty()) throw std::invalid_argument("an entry needs at least one field");
  return entry;
}

}  // namespace shmq::inspect
