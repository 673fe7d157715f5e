#include <variant>

#include <boost/algorithm/hex.hpp>
#include <boost/locale/utf.hpp>
#include <nlohmann/json.hpp>

#include "console/output.hpp"

namespace shmq::console {
namespace {

using Json = nlohmann::ordered_json;

bool is_utf8(std::string_view bytes) {
  namespace utf = boost::locale::utf;
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, bytes.end()))) return false;
  }
  return true;
}

struct ToJson {
  Json operator()(commands::NullBulk /*null*/) const { return nullptr; }
  Json operator()(commands::NullArray /*null*/) const { return nullptr; }
  Json operator()(commands::Status status) const { return status.text; }
  Json operator()(commands::Integer number) const { return number; }
  Json operator()(const commands::Failure& failure) const { return {{"error", failure.text}}; }

  // No other reply is an object with this member, so no string can be mistaken for it.
  Json operator()(const commands::Bulk& bytes) const {
    if (is_utf8(bytes)) return bytes;
    return {{"hex", boost::algorithm::hex_lower(bytes)}};
  }

  Json operator()(const commands::Array& items) const {
    Json array = Json::array();
    array.get_ref<Json::array_t&>().reserve(items.size());
    for (const commands::Reply& item : items) array.push_back(std::visit(*this, item.shape()));
    return array;
  }

  Json operator()(const commands::Map& map) const {
    Json object = Json::object();
    for (std::size_t i = 0; i < map.items.size(); i += 2) {
      object[std::get<commands::Bulk>(map.items[i])] = std::visit(*this, map.items[i + 1].shape());
    }
    return object;
  }

  // Not an object, whose names could not hold every key.
  Json operator()(const commands::PairMap& map) const { return (*this)(map.pairs); }
  Json operator()(const commands::ViewedBulk& bulk) const { return (*this)(bulk.to_bulk()); }
  Json operator()(const commands::Entries& entries) const { return (*this)(entries.to_array()); }
};

// Escaping all but ASCII also covers the C1 controls and Unicode's own line breaks. Only an error's
// text can still hold bytes that need replacing.
std::string dump(const commands::Reply& reply) {
  return std::visit(ToJson{}, reply.shape())
      .dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace

std::string format_json(const commands::Reply& reply) {
  const auto* const items = std::get_if<commands::Array>(&reply.shape());
  if (items == nullptr || items->empty()) return dump(reply) + '\n';
  std::string text;  // Item by item, so that a long range needs no second tree in memory.
  for (const commands::Reply& item : *items)
    text.append(text.empty() ? "[" : ",").append(dump(item));
  text += "]\n";
  return text;
}

}  // namespace shmq::console
