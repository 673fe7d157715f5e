// Treats the input as lines for the shmq command: splits each, runs it on an empty store, and
// formats the reply. A line that begins with a dash is parsed as the command line's options.
#include <algorithm>
#include <array>
#include <iostream>
#include <vector>

#include "commands/session.hpp"
#include "common/split_line.hpp"
#include "console/options.hpp"
#include "console/output.hpp"
#include "fuzz/target.hpp"

namespace shmq::fuzz {
namespace {

using Words = std::vector<std::string>;

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), first.size() + 1));
  return first;
}

void check_quoting(const Words& words) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string line;
  for (const std::string& word : words) {
    line += '"';
    for (const char letter : word) {
      const auto byte = static_cast<unsigned char>(letter);
      line += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
    line += "\" ";
  }
  const auto again = common::split_line(line);
  require(std::holds_alternative<Words>(again) && std::get<Words>(again) == words,
          "quoted words split into the same words");
}

void check_reply(const commands::Reply& reply) {
  const auto is_printable = [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); };
  const std::string text = console::format_text(reply);
  require(text.ends_with('\n') && std::ranges::all_of(text, is_printable), "text is printable");
  const std::string json = console::format_json(reply);
  require(json.find('\n') == json.size() - 1 &&
              std::ranges::all_of(json, [](char byte) { return (byte & 0x80) == 0; }),
          "JSON is one line of ASCII");
  if (const auto* failure = std::get_if<commands::Failure>(&reply)) {
    require(failure->text.find_first_of("\r\n") == std::string::npos, "an error is one line");
    // Only errors about a file begin with its path. Others may quote any words of the input.
    require(!failure->text.starts_with(std::string("ERR \"").append(scratch())),
            "no command damages a file");
  }
}

// The store that they name is never opened.
void parse_as_options(const Words& words) {
  std::vector<const char*> argv = {"shmq"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  const auto parsed = console::parse_options(static_cast<int>(argv.size()), argv.data(),
                                             [] { return std::string(); });
  if (const auto* options = std::get_if<console::Options>(&parsed)) {
    require(options->store_options.mode <= 0777, "a mode has only permission bits");
  }
}

void run_lines(std::string_view input, commands::Session& session) {
  const std::stop_source no_blocking;
  no_blocking.request_stop();
  while (!input.empty()) {
    const auto split = common::split_line(take_until(input, '\n'));
    if (const auto* error = std::get_if<common::SplitError>(&split)) {
      require(!common::describe(*error).empty(), "a refusal has a reason");
      continue;
    }
    const auto& words = std::get<Words>(split);
    check_quoting(words);
    if (words.empty()) continue;
    if (words[0].starts_with('-')) {
      parse_as_options(words);
    } else {
      const std::vector<std::string_view> views(words.begin(), words.end());
      check_reply(session.execute(views, no_blocking.get_token()));
    }
  }
}

void run(std::string_view input) {
  // Help and usage texts go nowhere. Reports of faults use C's stderr, which stays.
  static const bool silenced = std::freopen("/dev/null", "w", stdout) != nullptr;
  require(silenced, "/dev/null can be opened");
  std::cerr.rdbuf(nullptr);

  const std::filesystem::path path = scratch() / "store";
  {
    commands::Session session(path, {});
    run_lines(input, session);
  }
  std::filesystem::remove_all(path);
}

// Words between bars are alternatives, and those that begin with % stand for a kind of word.
constexpr auto forms = std::to_array<std::string_view>({
    "XADD %key %new f v",
    "XADD %key NOMKSTREAM|MAXLEN|MINID =|~|%count %count|%id LIMIT|* %count %new f v",
    "XADD %key MAXLEN|MINID %count %new %odd %odd",
    "XRANGE|XREVRANGE %key %id %id",
    "XRANGE|XREVRANGE %key %id %id COUNT %count",
    "XREAD COUNT %count BLOCK %count STREAMS %key %key %id %id",
    "XTRIM %key MAXLEN|MINID %count|%id",
    "XTRIM %key MAXLEN|MINID =|~ %count LIMIT %count",
    "XGROUP CREATE %key %name %id MKSTREAM",
    "XGROUP SETID %key %name %id",
    "XGROUP CREATECONSUMER|DELCONSUMER %key %name %name",
    "XGROUP DESTROY|HELP %key %name",
    "XREADGROUP GROUP %name %name COUNT|BLOCK %count STREAMS %key >|%id",
    "XREADGROUP GROUP %name %name NOACK STREAMS %key %key > >|%id",
    "XACK %key %name %id %id",
    "XPENDING %key %name",
    "XPENDING %key %name IDLE %count %id %id %count %name",
    "XCLAIM %key %name %name %count %id %id",
    "XCLAIM %key %name %name %count %id IDLE|TIME|RETRYCOUNT|LASTID %count FORCE|JUSTID",
    "XAUTOCLAIM %key %name %name %count %id COUNT %count",
    "XREADGROUP GROUP %name %name CLAIM %count STREAMS %key >",
    "XNACK %key %name SILENT|FAIL|FATAL IDS 1|%count %id FORCE",
    "XACKDEL %key %name KEEPREF|DELREF|ACKED IDS 2|%count %id %id",
    "XDELEX %key KEEPREF|DELREF|ACKED IDS 1|%count %id",
    "XADD %key IDMP %name %name MAXLEN %count DELREF|ACKED * f v",
    "XSETID %key %id ENTRIESADDED|MAXDELETEDID %count",
    "XCFGSET %key IDMP-DURATION|IDMP-MAXSIZE %count",
    "XINFO STREAM %key FULL COUNT %count",
    "LPUSH|RPUSH|RPUSHX %key %name %odd",
    "LPOP|RPOP|LINDEX|BLPOP|BRPOP %key %count",
    "LRANGE|LTRIM|LREM %key %count %count|%name",
    "LMOVE %key %key LEFT|RIGHT LEFT|RIGHT",
    "BRPOPLPUSH %key %key %count",
    "SET %key %count|%odd NX|XX|GET EX|PX|EXAT|PXAT %count",
    "SETEX|PSETEX %key %count %count",
    "INCRBY|DECRBY|GETSET|EXPIRE|PEXPIRE|EXPIREAT|PEXPIREAT %key %count",
    "GET|GETDEL|INCR|TTL|PEXPIRETIME|PERSIST|LLEN %key",
    "RENAME|PUBLISH|MGET %key %key",
    "SCAN %count MATCH *|[k-|%odd COUNT %count",
    "XLEN|DEL|EXISTS|TYPE|PING|XINFO %key",
    "--store|--mode|--group|--json|--|-h|--version 660|%count|%odd --mode=7777|--json|PING",
});

constexpr std::array<std::array<std::string_view, 2>, 6> kinds = {{
    {"%key", "k|k|k|k|l|\"\"|../k"},
    {"%name", "g|g|g|c|\"\""},
    {"%new", "*|*|*|3-*|4-1|18446744073709551615-*|%id"},
    {"%id", "0|1-1|2-1|2|-|+|$|(1-1|(0-0|18446744073709551615-18446744073709551615|1-|%count"},
    {"%count", "0|1|2|100|-1|9223372036854775807|-9223372036854775808|18446744073709551616"},
    {"%odd", R"("\x00\xff\r\n"|'it\'s'|"\xZ"|"open|'a'b|\|"\xc3\xa9"|COUNT|STREAMS|%id)"},
}};

std::string_view choose(std::string_view choices, std::mt19937_64& random) {
  const auto count = static_cast<std::uint64_t>(std::ranges::count(choices, '|')) + 1;
  for (std::uint64_t skip = random() % count; skip > 0; --skip) take_until(choices, '|');
  const std::string_view word = take_until(choices, '|');
  for (const auto& [kind, words] : kinds) {
    if (word == kind) return choose(words, random);
  }
  return word;
}

}  // namespace

std::string random_input(std::mt19937_64& random) {
  std::string input =
      "XADD k 1-1 f v\nXADD k 2-1 f v\nXGROUP CREATE k g 0\n"
      "XREADGROUP GROUP g g COUNT 1 STREAMS k >\n";
  for (std::uint64_t lines = 1 + random() % 12; lines > 0; --lines) {
    for (std::string_view form = forms[random() % forms.size()]; !form.empty();) {
      const std::string_view choices = take_until(form, ' ');
      const std::uint64_t mishap = random() % 60;
      if (mishap != 0) input += choose(mishap == 1 ? "%odd" : choices, random);
      if (mishap == 2) input += static_cast<char>(random());
      if (mishap == 3) input.append(random() % 3000, 'x');
      input += ' ';
    }
    input += '\n';
  }
  return input;
}

}  // namespace shmq::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shmq::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
