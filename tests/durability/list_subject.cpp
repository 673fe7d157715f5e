// Two small lists, with every kind of call. After a power loss each must hold a prefix of its
// pushes that has all the synced ones, less all the removals that were synced and perhaps others.
// An element that was synced, and has only been moved since, must be in one of the two.
#include <set>

#include "durability/subject.hpp"
#include "support/list_model.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

constexpr std::array list_names{"one", "other"};
constexpr ListOptions small_list{.capacity = 24 * kib};

// The keys of one batch lie within one run of this many, and so have one size.
constexpr std::uint64_t keys_per_run = 4;

std::size_t element_bytes(std::uint64_t key) {
  return std::array<std::size_t, 7>{16, 16, 200, 200, 700, 1400, 3900}.at(key / keys_per_run % 7);
}

struct Pushed {
  enum Fate : std::uint8_t { stays, may_return, gone };

  std::uint64_t key = 0;
  Side side = Side::right;
  bool begins_batch = true;
  bool is_safe = false;  // It, or what it was moved from, has been synced.
  Fate fate = stays;
};

// One list's pushes since the boot.
struct ListPast {
  std::vector<Pushed> pushes;
  std::size_t synced = 0;

  // The indexes of those among the first `count` with up to this fate, in the list's order.
  [[nodiscard]] Keys64 order(std::size_t count, Pushed::Fate worst) const {
    Keys64 indexes;
    for (std::size_t index = 0; index < count; ++index) {
      if (pushes[index].fate <= worst) push_on(indexes, pushes[index].side, {index});
    }
    return indexes;
  }
  [[nodiscard]] Keys64 present() const { return order(pushes.size(), Pushed::stays); }
  [[nodiscard]] Keys64 keys_of(Keys64 indexes) const {
    for (std::uint64_t& index : indexes) index = pushes[index].key;
    return indexes;
  }

  // Keys repeat, so it follows every way of matching.
  [[nodiscard]] bool prefix_explains(std::size_t count, const Keys64& found) const {
    std::vector<std::size_t> matched{0};
    for (const std::uint64_t index : order(count, Pushed::may_return)) {
      const Pushed& push = pushes[index];
      std::vector<std::size_t> next;
      for (const std::size_t at : matched) {
        if (push.fate == Pushed::may_return && (next.empty() || next.back() != at))
          next.push_back(at);
        if (at < found.size() && found[at] == push.key) next.push_back(at + 1);
      }
      if (next.empty()) return false;
      matched = std::move(next);
    }
    return matched.back() == found.size();
  }

  [[nodiscard]] bool allows(const Keys64& found) const {
    for (std::size_t count = pushes.size() + 1; count-- > synced;) {
      if ((count == pushes.size() || pushes[count].begins_batch) && prefix_explains(count, found))
        return true;
    }
    return false;
  }

  [[nodiscard]] std::string text() const {
    std::ostringstream out;
    for (const std::uint64_t index : order(pushes.size(), Pushed::may_return)) {
      out << ' ' << pushes[index].key << (index < synced ? "" : "+")
          << (pushes[index].fate == Pushed::stays ? "" : "-");
    }
    return out.str();
  }
};

std::vector<List> open_small_lists(const Store& store) {
  return {store.list(list_names[0], small_list), store.list(list_names[1], small_list)};
}

ListModel contents(const Store& store) {
  ListModel found;
  for (std::size_t which = 0; which < found.size(); ++which) {
    List list = store.list(list_names.at(which));
    found.at(which) = keys(list.range());
    require(list.length() == found.at(which).size(), "a length is wrong");
  }
  return found;
}

void make_and_compare(std::span<List> lists, ListModel& model, const ListCall& call,
                      Answer& answer) {
  answer = make_call(lists, call, call.keys.empty() ? 0 : element_bytes(call.keys[0]));
  require(explains(model, call, answer), "a wrong answer: ", call.text(answer));
}

class ListSubject final : public Subject {
 public:
  void attach(const Store& store) override {
    store_ = store;
    lists_ = open_small_lists(store);
    model_ = contents(store);
    for (std::size_t which = 0; which < pasts_.size(); ++which) {
      pasts_.at(which) = {};
      for (const std::uint64_t key : model_.at(which)) pasts_.at(which).pushes.push_back({key});
    }
    synced();
  }
  void detach() override {
    lists_.clear();
    store_.reset();
  }

  bool step(std::mt19937_64& random) override {
    const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
    ListCall call = random_list_call(below, 1);
    if (below(12) == 0) return disturb(call.list, below(4) == 0);
    if (call.kind <= ListCall::push_existing) {
      if (element_bytes(next_key_) > kib)
        call.keys.resize(std::min<std::size_t>(call.keys.size(), 2));
      call.keys = run_of(next_key_, call.keys.size());
      next_key_ += keys_per_run * (1 + below(3));
    } else if (const Keys64& list = model_.at(call.list); !call.keys.empty() && !list.empty()) {
      call.keys = {list[random() % list.size()]};
    }
    const ListModel before = model_;
    Answer answer;
    make_and_compare(lists_, model_, call, answer);
    if (model_ == before && (call.kind != ListCall::move || !answer || answer->empty()))
      return false;
    record(call);
    return true;
  }

  void synced() override {
    for (ListPast& past : pasts_) {
      past.synced = past.pushes.size();
      for (Pushed& push : past.pushes) {
        push.is_safe = true;
        if (push.fate == Pushed::may_return) push.fate = Pushed::gone;
      }
    }
  }

  void check(const Store& store) const override {
    require_no_fault(store);  // Before the lists have been recovered.
    const ListModel found = contents(store);
    std::set<std::uint64_t> anywhere(found[0].begin(), found[0].end());
    anywhere.insert(found[1].begin(), found[1].end());
    for (std::size_t which = 0; which < found.size(); ++which) {
      const ListPast& past = pasts_.at(which);
      if (!past.allows(found.at(which))) {
        require(false, calls::range(which).text(found.at(which)), ", which is not", past.text());
      }
      for (const Pushed& push : past.pushes) {
        require(push.fate != Pushed::stays || !push.is_safe || anywhere.contains(push.key),
                "the moved element ", push.key, " is lost");
      }
    }
  }

  // From both ends, so that each side's hints are used; then through new segments.
  void exercise(const Store& store) const override {
    using namespace calls;
    require_no_fault(store);
    ListModel model = contents(store);
    std::vector<List> lists = open_small_lists(store);
    Answer answer;
    const std::uint64_t large = 6 * keys_per_run;
    for (const ListCall& call :
         {pop(Side::right), pop(Side::left), pop(Side::left, 2, 1),
          move(Side::right, 1, Side::left), pop(Side::left, all), pop(Side::right, all, 1),
          push(Side::left, {large}), push(Side::right, {large + 1}),
          move(Side::left, 1, Side::left), range(0), range(1)}) {
      make_and_compare(lists, model, call, answer);
    }
    require(model[0].size() + model[1].size() == 2, "a drained list is full");
  }

 private:
  // Deletes a list, or lets go of it, which removes its file if it is empty.
  bool disturb(std::size_t which, bool deletes) {
    if (!deletes) {
      lists_[which] = List(lists_[which]);
      return false;
    }
    model_.at(which).clear();
    for (const std::uint64_t index : pasts_.at(which).present())
      pasts_.at(which).pushes[index].fate = Pushed::may_return;
    return store_->keys().remove(list_names.at(which));
  }

  // For a call that has taken effect.
  void record(const ListCall& call) {
    ListPast& past = pasts_.at(call.list);
    if (call.kind <= ListCall::push_existing) {
      for (const std::uint64_t key : call.keys)
        past.pushes.push_back({key, call.side, key == call.keys[0]});
      return;
    }
    if (call.kind == ListCall::move && call.target == call.list && call.to == call.side) return;
    const Keys64 before = past.present();
    ListModel after;
    Keys64& left = after.at(call.list) = before;
    if (call.kind == ListCall::remove) {
      take_from(left, call.side, call.count,
                [&](std::uint64_t index) { return past.pushes[index].key == call.keys[0]; });
    } else {
      apply_to(after, call.kind == ListCall::move ? calls::pop(call.side, 1, call.list) : call);
    }
    for (const std::uint64_t index : before) {
      if (std::ranges::count(left, index) != 0) continue;
      past.pushes[index].fate = Pushed::may_return;
      const Pushed moved{past.pushes[index].key, call.to, true, past.pushes[index].is_safe};
      if (call.kind == ListCall::move) pasts_.at(call.target).pushes.push_back(moved);
    }
    require(past.keys_of(past.present()) == model_.at(call.list), "the two models disagree");
  }

  std::optional<Store> store_;
  std::vector<List> lists_;
  ListModel model_;
  std::array<ListPast, 2> pasts_;
  std::uint64_t next_key_ = 0;
};

}  // namespace

std::unique_ptr<Subject> list_subject() { return std::make_unique<ListSubject>(); }

}  // namespace shmq::test
