#include "differential/generator.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>
#include <stdexcept>

#include "commands/arguments.hpp"
#include "differential/key_grammar.hpp"
#include "differential/list_grammar.hpp"

namespace shmq::test::differential {
namespace {

using commands::is_keyword;

/// Drops empty parts.
std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t size = std::min(text.find_first_of(separators), text.size());
    if (size > 0) parts.push_back(text.substr(0, size));
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return parts;
}

std::string_view alternatives_of(std::string_view name) {
  for (const std::span<const Rule> table :
       {std::span<const Rule>(rules), {key_rules}, {list_rules}}) {
    for (const Rule& rule : table) {
      if (rule.name == name) return rule.alternatives;
    }
  }
  throw std::logic_error("the grammar has no rule " + std::string(name));
}

void collect_options(std::string_view pattern, std::set<std::string>& options) {
  for (const std::string_view word : split(pattern, " |[]")) {
    if (word == "<next>" || word == "<seen>") continue;
    const auto first = static_cast<unsigned char>(word.front());
    if (first == '<' && word.find('>') == word.size() - 1) {
      collect_options(alternatives_of(word), options);
    } else if ((word.size() == 1 ? std::ispunct(first) : std::isupper(first)) != 0) {
      options.emplace(word);
    }
  }
}

const Form& form_at(std::span<const Form> table, std::size_t ticket) {
  std::size_t index = 0;
  while (ticket >= table[index].weight) ticket -= table[index++].weight;
  return table[index];
}

constexpr std::size_t total_weight(std::span<const Form> table) {
  std::size_t total = 0;
  for (const Form& form : table) total += form.weight;
  return total;
}

bool is_number_in(std::string_view word, std::int64_t least, std::int64_t most) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() && number >= least &&
         number <= most;
}

// A long wait, or an idle time that an entry may or may not have reached.
bool depends_on_timing(const Line& words) {
  const auto is_short = [](std::string_view idle) { return is_number_in(idle, 1, 3'599'999); };
  for (std::size_t i = 1; i < words.size(); ++i) {
    const bool is_long = words[i] == "0" || is_number_in(words[i], 4, INT64_MAX - 1);
    if (is_keyword(words[i - 1], "BLOCK") && is_long) return true;
    if (is_keyword(words[i - 1], "IDLE") && is_short(words[i])) return true;
    if (is_keyword(words[i - 1], "CLAIM") && is_short(words[i])) return true;
    if (is_keyword(words[i - 1], "IDMP-DURATION") && is_number_in(words[i], 1, 99)) return true;
  }
  if (words[0].starts_with('B') || words[0].starts_with('b')) {  // A list's, in seconds.
    const std::string& timeout =
        is_keyword(words[0], "BLMPOP") && words.size() > 1 ? words[1] : words.back();
    const double seconds = std::strtod(timeout.c_str(), nullptr);
    const bool is_number = timeout.find_first_of("0123456789") != std::string::npos;
    if (is_number && (seconds == 0 || (seconds > 0.001 && seconds < 1e16))) return true;
  }
  const bool claims = is_keyword(words[0], "XCLAIM") || is_keyword(words[0], "XAUTOCLAIM");
  return claims && words.size() > 4 && is_short(words[4]);
}

// Each of these is in docs/commands.md.
bool differs_on_purpose(const Line& words) {
  const auto is = [](std::string_view keyword) {
    return [keyword](const std::string& word) { return is_keyword(word, keyword); };
  };
  const auto count = [&](std::string_view word) { return std::ranges::count_if(words, is(word)); };
  if (count("KEEPREF") > 1 || count("MKSTREAM") > 1) return true;
  // Naming a stream twice claims entries that were delivered in the same millisecond.
  if (count("CLAIM") > 0 && count("STREAMS") > 0) {
    if (count("STREAMS") > 1) return true;  // One of them is a name.
    const auto keys = std::ranges::find_if(words, is("STREAMS")) + 1;
    const auto size = (words.end() - keys) / 2;
    if (std::ssize(std::set(keys, keys + size)) < size) return true;
  }
  return is_keyword(words[0], "XPENDING") && words.size() >= 8 && !is_keyword(words[3], "IDLE");
}

}  // namespace

std::set<std::string> options_of(std::string_view name) {
  std::set<std::string> options;
  for (const std::span<const Form> table :
       {std::span<const Form>(forms), {key_forms}, {list_forms}}) {
    for (const Form& form : table) {
      if (form.name == name) collect_options(form.pattern, options);
    }
  }
  return options;
}

Generated Generator::next(bool with_keys) {
  ++made_;
  for (;;) {
    std::span<const Form> table = forms;
    if (with_keys && below(2) == 0) table = key_forms;
    if (with_keys && with_lists_ && below(3) != 0) table = list_forms;
    const Form& form = form_at(table, below(total_weight(table)));
    Line words;
    expand(form.name, words);
    expand(form.pattern, words);
    while (below(4) == 0) damage(words);
    if (!depends_on_timing(words) && !differs_on_purpose(words)) return {form.name, words};
  }
}

void Generator::expand(std::string_view pattern, Line& words) {
  bool wanted = true;
  for (std::string_view word : split(pattern, " ")) {
    if (word.starts_with('[')) {
      word.remove_prefix(1);
      wanted = below(2) == 0;
    }
    const bool closes = word.ends_with(']');
    if (closes) word.remove_suffix(1);
    if (wanted) expand_word(word, words);
    if (closes) wanted = true;
  }
}

// Text may stand on either side of a rule's name, as in `(<id>` and `<next>-*`.
void Generator::expand_word(std::string_view word, Line& words) {
  const std::size_t open = word.find('<');
  if (open == std::string_view::npos) {
    words.emplace_back(word == "''" ? "" : word);
    return;
  }
  const std::string_view name = word.substr(open, word.find('>') + 1 - open);
  const std::size_t first = words.size();
  if (name == "<next>") {
    words.push_back(std::to_string(made_ / 6 + below(2)));
  } else if (name == "<seen>") {
    const std::size_t recent = std::min<std::size_t>(seen_.size(), below(2) == 0 ? 6 : 30);
    words.push_back(seen_[seen_.size() - 1 - below(recent)]);
  } else {
    const std::vector<std::string_view> choices = split(alternatives_of(name), "|");
    expand(choices[below(choices.size())], words);
  }
  words.at(first).insert(0, word.substr(0, open));
  words.back().append(word.substr(open + name.size()));
}

// The first word only ever changes case, so no other command of Redis's can come about.
void Generator::damage(Line& words) {
  const auto place = [&](std::size_t count) {
    return words.begin() + 1 + static_cast<std::ptrdiff_t>(below(count));
  };
  Line junk;
  expand("<junk>", junk);
  const std::size_t arguments = words.size() - 1;
  switch (below(arguments == 0 ? 2 : 8)) {
    case 0:
      for (char& letter : words[below(words.size())]) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(std::tolower(letter));
      }
      break;
    case 1:
      words.insert(place(arguments + 1), junk.front());
      break;
    case 2:
      words.erase(place(arguments));
      break;
    case 3:
      words.erase(place(arguments), words.end());
      break;
    case 4: {
      const auto one = place(arguments);
      std::iter_swap(one, place(arguments));
      break;
    }
    case 5: {  // Repeats two words, which may be an option and its value.
      const auto from = place(arguments);
      const Line copy(from, from + std::min<std::ptrdiff_t>(2, words.end() - from));
      words.insert(from, copy.begin(), copy.end());
      break;
    }
    default:
      *place(arguments) = junk.front();
  }
}

}  // namespace shmq::test::differential
