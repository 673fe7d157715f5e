// What a List points to. Its log can change, since an empty list's may be destroyed at any time.
#pragma once

#include <memory>
#include <string>

#include <shmq/list.hpp>

#include "api/source.hpp"
#include "list/edit.hpp"

namespace shmq::detail {

class ListState final : public Source, public std::enable_shared_from_this<ListState> {
 public:
  /// What to do about a list that has no log.
  enum class IfAbsent : std::uint8_t { skip, create };

  ListState(std::shared_ptr<StoreState> store, std::string_view name, const ListOptions& options)
      : Source(nullptr), store_(std::move(store)), name_(name), options_(options) {}
  ~ListState();

  [[nodiscard]] std::shared_ptr<ListState> clone() const {
    return std::make_shared<ListState>(store_, name_, options_);
  }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] StoreState& home() const noexcept { return *store_; }

  /// is_attached() and attach() return whether log() may be used.
  [[nodiscard]] bool is_attached() const noexcept { return attached_; }
  [[gnu::always_inline]] bool attach(IfAbsent if_absent) { return attached_ || look_up(if_absent); }
  /// For a catch block. Rethrows unless the log was destroyed; then attach() looks it up again.
  void let_go(const Error& error);

  /// Runs `call` on the list's log if that is usable, and again on the next if that is destroyed
  /// first. Without a log, the result is an empty one.
  template <class Call>
  [[gnu::always_inline]] auto with_log(IfAbsent if_absent, Call call) -> decltype(call(log())) {
    while (attach(if_absent)) {
      try {
        stream().check_usable();
        return call(log());
      } catch (const Error& error) {
        let_go(error);
      }
    }
    return {};
  }

  bool is_ready() override;
  void enlist(peers::Ticket ticket) override;

  list::Popper popper;

 private:
  // Sleeping poppers wait as one group, so a push wakes the one that has slept longest.
  static constexpr log::GroupIndex poppers = 0;

  bool look_up(IfAbsent if_absent);
  void wake_next() noexcept override;

  std::shared_ptr<StoreState> store_;
  std::string name_;
  ListOptions options_;
  bool attached_ = false;
};

}  // namespace shmq::detail
