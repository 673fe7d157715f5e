// Snapshots that may hold anything. One is either refused, or loads into a sound store that can be
// saved again. An input is the records of one block, which gets a true checksum here; or, if it
// begins with the magic, a whole file.
#include <fstream>

#include <shmq/observer.hpp>
#include <shmq/snapshot.hpp>

#include "format/fields.hpp"
#include "format/hash.hpp"
#include "fuzz/target.hpp"
#include "snapshot/coding.hpp"

namespace shmq::fuzz {
namespace {

template <class Word>
std::string word_bytes(Word word) {
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

std::string file_of(std::string_view records) {
  const std::string header = std::string(snapshot::magic) + word_bytes(snapshot::version);
  const std::string block = word_bytes(static_cast<std::uint32_t>(records.size())).append(records);
  return header + block + word_bytes(format::hash(block, format::hash(header)));
}

// Each value is usually the one that keeps the file valid.
class Inventor {
 public:
  explicit Inventor(std::mt19937_64& random) : random_(random) {}

  std::string records() {
    using namespace snapshot;
    put(Opening{odd(1), "Ex"});
    const Number streams = below(3);
    for (Number number = 0; number < streams; ++number) stream(std::to_string(number));
    put(ListKey{key("list")});
    for (Number left = 1 + below(4); left > 0; --left) put(SavedElement{body()});
    put(StringKey{"string", odd(0), body()});
    put(Closing{streams + 2});
    return out_;
  }

 private:
  using Number = snapshot::Number;

  Number below(Number end) { return random_() % end; }
  Number odd(Number usual) {
    if (below(150) != 0) return usual;
    return (Number{1} << below(64)) - below(3);
  }
  std::string body() { return std::string(below(8) == 0 ? below(20'000) : below(20), 'x'); }
  void put(const snapshot::Record& record) {
    for (Number times = below(200) == 0 ? below(3) : 1; times > 0; --times) {
      snapshot::put_record(out_, record);
    }
  }
  snapshot::LogKey key(std::string_view name) {
    return {name, odd(below(2) << 50), odd(limits::min_capacity), odd(below(2))};
  }

  void stream(const std::string& name) {
    using namespace snapshot;
    const Number entries = below(12);
    const Number groups = below(3);
    put(StreamKey{key(name),
                  odd(below(3)),
                  odd(1),
                  {odd(entries), odd(below(2))},
                  odd(entries),
                  {odd(0), 0},
                  odd(100),
                  odd(2),
                  odd(0),
                  odd(0)});
    for (Number left = below(5); left > 0; --left) {
      put(SavedToken{below(2), 0, below(5), 0, odd(left), odd(max_ms), {odd(1), 0}});
    }
    for (Number group = 0; group < groups; ++group) {
      put(SavedGroup{std::to_string(group)});
      put(SavedConsumer{odd(group), "c", odd(below(2)), odd(1), odd(0)});
    }
    for (Number ms = 1; ms <= entries; ++ms) {
      const Number kind = odd(below(3));
      std::string bytes;
      if (kind != SavedEntry::gone) {
        const std::string value(body());
        const std::array fields{Field{"f", value}};
        bytes.resize(format::encoded_size(Message(fields)));
        format::encode(Message(fields), reinterpret_cast<std::byte*>(bytes.data()));
      }
      put(SavedEntry{{odd(ms), odd(0)}, kind, bytes});
      for (Number group = below(3); group < groups; ++group) {
        put(SavedPending{odd(group), odd(below(4)), odd(1), odd(1)});
      }
    }
    for (Number group = below(4) / 3; group < groups; ++group) {
      put(GroupPlace{odd(group), odd(below(entries + 1)), {odd(0), 0}, {odd(0), 0}, odd(0)});
    }
  }

  std::mt19937_64& random_;
  std::string out_;
};

void try_snapshot(std::string_view input) {
  const std::filesystem::path file = scratch() / "in";
  const std::string store = scratch() / "store";
  std::filesystem::remove_all(store);
  std::ofstream(file, std::ios::binary)
      << (input.starts_with(snapshot::magic) ? std::string(input) : file_of(input));
  SnapshotSummary loaded;
  try {
    loaded = load_snapshot(store, file, {.replace = true});
  } catch (const Error& error) {
    require(error.code() == Errc::corrupt || error.code() == Errc::version_mismatch, error.what());
    require(!std::filesystem::exists(store), "a refused file changes nothing");
    return;
  }
  for (const Finding& finding : Observer::open(store).check()) {
    require(finding.severity != Finding::Severity::fault, finding.problem);
  }
  const SnapshotSummary saved = save_snapshot(store, file, {.replace = true});
  require(saved.entries <= loaded.entries && saved.elements <= loaded.elements, "none is invented");
  require(saved.streams + saved.lists < loaded.streams + loaded.lists ||
              (saved.entries == loaded.entries && saved.elements == loaded.elements),
          "only expiry loses entries");
  require(check_snapshot(file).entries == saved.entries, "what is saved can be read");
}

}  // namespace

std::string random_input(std::mt19937_64& random) {
  std::string input = Inventor(random).records();
  if (random() % 8 == 0) input = file_of(input);
  if (random() % 2 == 0) {
    input[random() % std::min<std::size_t>(input.size(), 300)] = static_cast<char>(random());
  }
  if (random() % 16 == 0) input.resize(random() % input.size());
  return input;
}

}  // namespace shmq::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shmq::fuzz::try_snapshot({reinterpret_cast<const char*>(data), size});
  return 0;
}
